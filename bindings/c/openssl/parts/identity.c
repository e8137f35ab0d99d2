/* A client's certificate, the proofs that it makes with it, and the server's receipt. */

static void free_identity(keyfade_tls_identity *identity) {
    for (size_t i = 0; i < identity->chain_len; i++) OPENSSL_free((void *)identity->chain[i].data);
    OPENSSL_free((void *)identity->chain);
}

/* Takes the connection's certificate, chain and key, if it has them. Free `identity` in any case.
 */
static keyfade_status find_identity(SSL *ssl, struct connection *c,
                                    keyfade_tls_identity *identity) {
    X509 *own = SSL_get_certificate(ssl);
    EVP_PKEY *key = SSL_get_privatekey(ssl);
    if (!own || !key) return KEYFADE_OK;
    if (!algorithm_of(key).is_supported)
        return usage(
            "the client's key must be Ed25519, Ed448, ECDSA with 256, 384 or 521 bits, or "
            "RSA with 2,048 to 8,192 bits");
    TRY(set_up(EVP_PKEY_up_ref(key)));
    c->key = key;

    STACK_OF(X509) *issuers = NULL;
    SSL_get0_chain_certs(ssl, &issuers);
    if (!issuers) SSL_CTX_get_extra_chain_certs_only(SSL_get_SSL_CTX(ssl), &issuers);
    int count = 1 + (issuers ? sk_X509_num(issuers) : 0);
    keyfade_tls_slice *chain = OPENSSL_zalloc((size_t)count * sizeof *chain);
    TRY(set_up(chain != NULL));
    *identity = (keyfade_tls_identity){chain, (size_t)count, (size_t)EVP_PKEY_get_size(key)};
    for (int i = 0; i < count; i++) {
        unsigned char *der = NULL;
        int len = i2d_X509(i ? sk_X509_value(issuers, i - 1) : own, &der);
        TRY(set_up(len > 0));
        chain[i] = (keyfade_tls_slice){der, (size_t)len};
    }
    return KEYFADE_OK;
}

/* Queues a proof and, behind an early one, the data that it signs. */
static keyfade_status queue_proof(SSL *ssl, struct connection *c, keyfade_tls_slice data) {
    keyfade_tls_binding binding;
    TRY(bind_proof(ssl, c->phase == EARLY, &binding));
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    binding.server_name = (keyfade_tls_slice){(const uint8_t *)name, name ? strlen(name) : 0};
    /* The server takes early data only under the protocol in its key. */
    if (binding.is_early)
        binding.alpn = (keyfade_tls_slice){c->flight.alpn.data, c->flight.alpn.len};

    keyfade_bytes message, proof;
    TRY(keyfade_tls_attempt_message(c->attempt, &binding, data, &message));
    uint8_t signature[MAX_SIGNATURE_LEN];
    size_t len = sizeof signature;
    EVP_MD_CTX *context = new_signature(c->key, true);
    bool is_signed =
        context && EVP_DigestSign(context, signature, &len, message.data, message.len) == 1;
    EVP_MD_CTX_free(context);
    keyfade_bytes_free(&message);
    if (!is_signed) return openssl_failed("cannot sign with the client's key");

    TRY(keyfade_tls_attempt_proof(c->attempt, data.len, (keyfade_tls_slice){signature, len},
                                  &proof));
    keyfade_status status = append(c->opening, proof.data, proof.len);
    keyfade_bytes_free(&proof);
    return status ? status : append(c->opening, data.data, data.len);
}

/* Takes the receipt off the server's stream, if one is due, and fails if it is a refusal. */
static keyfade_status read_receipt(SSL *ssl, struct connection *c) {
    if (!c->is_receipt_due) return KEYFADE_OK;
    TRY(read_exactly(ssl, c->buffer, KEYFADE_TLS_RECEIPT_LEN));
    bool refused;
    keyfade_status status = keyfade_tls_read_receipt(slice_of(c->buffer), &refused);
    c->is_receipt_due = false;
    c->buffer->length = 0;
    if (refused) {
        /* The server has delivered nothing, and waits for this side to close. */
        keep_refusal(c, status);
        c->data_has_left = false;
        SSL_shutdown(ssl);
        ERR_clear_error();
    }
    return status;
}
