/* What both sides need for a client's proof of identity: its signature, and what that covers. */

/* The algorithm follows from the key, as TLS 1.3 pairs them. */
struct algorithm {
    bool is_supported, is_pss;
    /* Null for EdDSA. */
    const EVP_MD *digest;
};

static struct algorithm algorithm_of(const EVP_PKEY *key) {
    int bits = EVP_PKEY_get_bits(key);
    if (EVP_PKEY_is_a(key, "ED25519") || EVP_PKEY_is_a(key, "ED448"))
        return (struct algorithm){.is_supported = true};
    if (EVP_PKEY_is_a(key, "RSA") || EVP_PKEY_is_a(key, "RSA-PSS"))
        return (struct algorithm){bits >= 2048 && bits <= 8192, true, EVP_sha256()};
    const EVP_MD *digest = bits == 256   ? EVP_sha256()
                           : bits == 384 ? EVP_sha384()
                           : bits == 521 ? EVP_sha512()
                                         : NULL;
    return (struct algorithm){digest && EVP_PKEY_is_a(key, "EC"), false, digest};
}

/* A context that signs or verifies with a supported key, or null. */
static EVP_MD_CTX *new_signature(EVP_PKEY *key, bool signs) {
    struct algorithm algorithm = algorithm_of(key);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *options;
    bool ready = context && (signs ? EVP_DigestSignInit : EVP_DigestVerifyInit)(
                                context, &options, algorithm.digest, NULL, key) == 1;
    if (ready && algorithm.is_pss)
        ready = EVP_PKEY_CTX_set_rsa_padding(options, RSA_PKCS1_PSS_PADDING) > 0 &&
                EVP_PKEY_CTX_set_rsa_pss_saltlen(options, RSA_PSS_SALTLEN_DIGEST) > 0;
    if (!ready) EVP_MD_CTX_free(context);
    return ready ? context : NULL;
}

/* Fills in all but the server name. */
static keyfade_status bind_proof(SSL *ssl, bool is_early, keyfade_tls_binding *binding) {
    const unsigned char *protocol, *context = (const unsigned char *)"";
    unsigned len;
    SSL_get0_alpn_selected(ssl, &protocol, &len);
    *binding = (keyfade_tls_binding){.is_early = is_early, .alpn = {protocol, len}};

    keyfade_tls_slice label = keyfade_tls_proof_label(is_early);
    const char *text = (const char *)label.data;
    uint8_t *out = binding->exported;
    size_t size = sizeof binding->exported;
    int exported =
        is_early ? SSL_export_keying_material_early(ssl, out, size, text, label.len, context, 0)
                 : SSL_export_keying_material(ssl, out, size, text, label.len, context, 0, 1);
    return exported == 1 ? KEYFADE_OK : openssl_failed("cannot export a secret from TLS");
}

/* Writes a client's options, or the empty answer with which a server promises a receipt. */
static int write_options(SSL *ssl, unsigned type, unsigned message, const unsigned char **body,
                         size_t *len, X509 *certificate, size_t depth, int *alert, void *unused) {
    (void)type, (void)message, (void)certificate, (void)depth, (void)alert, (void)unused;
    struct connection *c = connection_of(ssl);
    if (!c) return 0;
    *body = c->hello.options.data;
    *len = c->hello.options.len;
    if (!SSL_is_server(ssl)) return c->attempt != NULL;
    return c->is_receipt_due = c->greeting.sends_receipt;
}

static int read_options(SSL *ssl, unsigned type, unsigned message, const unsigned char *body,
                        size_t len, X509 *certificate, size_t depth, int *alert, void *unused) {
    (void)type, (void)message, (void)body, (void)len;
    (void)certificate, (void)depth, (void)alert, (void)unused;
    struct connection *c = connection_of(ssl);
    if (c && !SSL_is_server(ssl)) c->is_receipt_due = true;
    return 1;
}

static keyfade_status add_options(SSL_CTX *context) {
    return set_up(SSL_CTX_add_custom_ext(context, KEYFADE_TLS_OPTIONS_EXTENSION, EXTENSION_CONTEXT,
                                         write_options, NULL, NULL, read_options, NULL));
}
