/* Checking a client's certificate with the program's own settings. */

/* An OpenSSL that lacks this command fails when it is given it. */
#ifndef SSL_CTRL_GET_VERIFY_CERT_STORE
#define SSL_CTRL_GET_VERIFY_CERT_STORE 137
#endif

typedef int (*chain_callback)(X509_STORE_CTX *, void *);

static int marker(X509_STORE_CTX *check, void *unused) {
    (void)check, (void)unused;
    return 0;
}

static chain_callback callback_at(const SSL_CTX *context, size_t offset) {
    chain_callback callback;
    memcpy(&callback, (const char *)context + offset, sizeof callback);
    return callback;
}

/*
 * OpenSSL has no getter for the callback of SSL_CTX_set_cert_verify_callback, so a proof cannot be
 * passed to it. To refuse a context that has one, this finds where a spare context keeps a marker.
 * The field comes early in a structure of about a kilobyte. Returns 0 if it is not found.
 */
static size_t find_chain_callback(void) {
    SSL_CTX *spare = SSL_CTX_new(TLS_method());
    size_t found = 0;
    if (spare) SSL_CTX_set_cert_verify_callback(spare, marker, NULL);
    for (size_t offset = 0; spare && !found && offset < 512; offset += sizeof(chain_callback))
        if (callback_at(spare, offset) == marker) found = offset;
    SSL_CTX_free(spare);
    return found;
}

/* Refuses a context with any check that a proof would skip. */
static keyfade_status check_verifier(SSL_CTX *context, size_t chain_callback_offset) {
    X509_STORE *store;
    if (!chain_callback_offset || !SSL_CTX_ctrl(context, SSL_CTRL_GET_VERIFY_CERT_STORE, 0, &store))
        return usage("this OpenSSL does not show how it verifies clients; use a later release");
    if (!callback_at(context, chain_callback_offset)) return KEYFADE_OK;
    return usage(
        "keyfade cannot run a callback from SSL_CTX_set_cert_verify_callback; move its "
        "checks to the callback of SSL_CTX_set_verify");
}

/* Does what OpenSSL does with a chain in a handshake, and returns an X509_V_ERR code. */
static int verify_chain(SSL *ssl, STACK_OF(X509) * chain) {
    X509_STORE *store = NULL;
    SSL_ctrl(ssl, SSL_CTRL_GET_VERIFY_CERT_STORE, 0, &store);
    if (!store) store = SSL_CTX_get_cert_store(SSL_get_SSL_CTX(ssl));
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    int error = X509_V_ERR_UNSPECIFIED;
    if (check && X509_STORE_CTX_init(check, store, sk_X509_value(chain, 0), chain) &&
        X509_STORE_CTX_set_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx(), ssl)) {
        X509_VERIFY_PARAM *rules = X509_STORE_CTX_get0_param(check);
        X509_VERIFY_PARAM_set_auth_level(rules, SSL_get_security_level(ssl));
        SSL_verify_cb callback = SSL_get_verify_callback(ssl);
        if (callback) X509_STORE_CTX_set_verify_cb(check, callback);
        bool passed = X509_STORE_CTX_set_default(check, "ssl_client") &&
                      X509_VERIFY_PARAM_set1(rules, SSL_get0_param(ssl)) &&
                      X509_verify_cert(check) > 0;
        error = X509_STORE_CTX_get_error(check);
        if (!passed && error == X509_V_OK) error = X509_V_ERR_APPLICATION_VERIFICATION;
    }
    X509_STORE_CTX_free(check);
    return error;
}

static keyfade_tls_finding verify_signature(EVP_PKEY *key, const keyfade_tls_claim *claim) {
    if (!key || !algorithm_of(key).is_supported) return KEYFADE_TLS_UNSUPPORTED_KEY;
    EVP_MD_CTX *context = new_signature(key, false);
    bool is_signed =
        context && EVP_DigestVerify(context, claim->signature.data, claim->signature.len,
                                    claim->message.data, claim->message.len) == 1;
    EVP_MD_CTX_free(context);
    return is_signed ? KEYFADE_TLS_VERIFIED : KEYFADE_TLS_BAD_SIGNATURE;
}

/* The chain is checked first, so that a stranger cannot choose the key for the signature's check.
 */
static keyfade_tls_finding verify_claim(SSL *ssl, const keyfade_tls_claim *claim,
                                        STACK_OF(X509) * chain, int *chain_error) {
    for (size_t i = 0; i < claim->chain_len; i++) {
        const unsigned char *der = claim->chain[i].data;
        X509 *certificate = d2i_X509(NULL, &der, (long)claim->chain[i].len);
        if (!certificate || !sk_X509_push(chain, certificate))
            return X509_free(certificate), KEYFADE_TLS_UNREADABLE;
    }
    *chain_error = verify_chain(ssl, chain);
    if (*chain_error != X509_V_OK) return KEYFADE_TLS_BAD_CHAIN;
    return verify_signature(X509_get0_pubkey(sk_X509_value(chain, 0)), claim);
}

static keyfade_tls_slice dns_name(const GENERAL_NAME *name) {
#if OPENSSL_VERSION_PREREQ(4, 1)
    size_t len = ASN1_STRING_get_length(name->d.dNSName);
#else
    size_t len = (size_t)ASN1_STRING_length(name->d.dNSName);
#endif
    return (keyfade_tls_slice){ASN1_STRING_get0_data(name->d.dNSName), len};
}

static keyfade_status report_names(keyfade_tls_applicant *applicant, const X509 *certificate) {
    const X509_NAME *subject = X509_get_subject_name(certificate);
    keyfade_status status = KEYFADE_OK;
    for (int i = -1;
         !status && (i = X509_NAME_get_index_by_NID(subject, NID_commonName, i)) >= 0;) {
        unsigned char *text = NULL;
        int len =
            ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, i)));
        /* One that cannot be read is reported as empty, which is unusable. */
        keyfade_tls_slice name = {text, len > 0 ? (size_t)len : 0};
        status = keyfade_tls_applicant_add_name(applicant, true, name);
        OPENSSL_free(text);
    }
    GENERAL_NAMES *others = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    for (int i = 0; !status && i < sk_GENERAL_NAME_num(others); i++) {
        const GENERAL_NAME *other = sk_GENERAL_NAME_value(others, i);
        if (other->type == GEN_DNS)
            status = keyfade_tls_applicant_add_name(applicant, false, dns_name(other));
    }
    GENERAL_NAMES_free(others);
    return status;
}

/* The library calls this only on a server that requires certificates. */
static keyfade_tls_finding verify_client(void *ssl, const keyfade_tls_claim *claim,
                                         int *chain_error) {
    struct connection *c = connection_of(ssl);
    keyfade_tls_finding finding = KEYFADE_TLS_NO_CERTIFICATE;
    if (claim) {
        STACK_OF(X509) *chain = sk_X509_new_null();
        finding = chain ? verify_claim(ssl, claim, chain, chain_error) : KEYFADE_TLS_UNREADABLE;
        c->peer = sk_X509_shift(chain);
        sk_X509_pop_free(chain, X509_free);
    } else if (SSL_is_init_finished(ssl) && !SSL_session_reused(ssl) &&
               (c->peer = SSL_get1_peer_certificate(ssl))) {
        /* A verify callback may have let the handshake go on in spite of an error. */
        *chain_error = (int)SSL_get_verify_result(ssl);
        finding = *chain_error == X509_V_OK ? KEYFADE_TLS_VERIFIED : KEYFADE_TLS_BAD_CHAIN;
    }
    if (finding == KEYFADE_TLS_VERIFIED && report_names(c->applicant, c->peer))
        finding = KEYFADE_TLS_UNREADABLE;
    /* The next TLS call would take a failed check's errors for its own. */
    ERR_clear_error();
    return finding;
}
