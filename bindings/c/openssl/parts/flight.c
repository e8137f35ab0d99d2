/* A flight as an external PSK, and the extension that carries clearance. */

static keyfade_status pin_of(X509 *certificate, keyfade_tls_pin *pin) {
    unsigned char *der = NULL;
    int len = i2d_PUBKEY(X509_get0_pubkey(certificate), &der);
    bool hashed = len > 0 && EVP_Digest(der, (size_t)len, pin->sha256, NULL, EVP_sha256(), NULL);
    OPENSSL_free(der);
    return set_up(hashed);
}

static bool set_flight_rules(SSL *ssl) {
    SSL_clear_options(ssl, SSL_OP_ALLOW_NO_DHE_KEX);
    /* Rejected data counts with its record overhead, and passing this limit kills the fallback. */
    return SSL_set_recv_max_early_data(ssl, 2 * KEYFADE_TLS_MAX_EARLY_DATA) &&
           SSL_set_max_early_data(ssl, KEYFADE_TLS_MAX_EARLY_DATA) && SSL_set_num_tickets(ssl, 0) &&
           SSL_set_ciphersuites(ssl, SUITE);
}

static SSL_SESSION *new_psk(SSL *ssl, keyfade_bytes secret, keyfade_bytes alpn) {
    const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, SUITE_ID);
    SSL_SESSION *psk = SSL_SESSION_new();
    if (psk && cipher && SSL_SESSION_set_cipher(psk, cipher) &&
        SSL_SESSION_set1_master_key(psk, secret.data, secret.len) &&
        SSL_SESSION_set_protocol_version(psk, TLS1_3_VERSION) &&
        SSL_SESSION_set_max_early_data(psk, KEYFADE_TLS_MAX_EARLY_DATA) &&
        SSL_SESSION_set1_alpn_selected(psk, alpn.data, alpn.len))
        return psk;
    SSL_SESSION_free(psk);
    return NULL;
}

/* Moves the flight's secret into OpenSSL, leaving no copy here. */
static keyfade_status take_secret(SSL *ssl, struct connection *c) {
    c->psk = new_psk(ssl, c->flight.secret, c->flight.alpn);
    keyfade_bytes_free(&c->flight.secret);
    return set_up(c->psk != NULL);
}

static int find_psk(SSL *ssl, const unsigned char *identity, size_t len, SSL_SESSION **psk) {
    const struct connection *c = connection_of(ssl);
    bool found = c && c->psk && len == c->flight.identity.len &&
                 memcmp(identity, c->flight.identity.data, len) == 0;
    *psk = found && SSL_SESSION_up_ref(c->psk) ? c->psk : NULL;
    return 1;
}

static int use_psk(SSL *ssl, const EVP_MD *hash, const unsigned char **identity, size_t *len,
                   SSL_SESSION **psk) {
    (void)hash;
    const struct connection *c = connection_of(ssl);
    *psk = c && c->psk && SSL_SESSION_up_ref(c->psk) ? c->psk : NULL;
    if (*psk) *identity = c->flight.identity.data, *len = c->flight.identity.len;
    return 1;
}

/* Writes a client's request for clearance, or a server's answer. */
static int write_clearance(SSL *ssl, unsigned type, unsigned message, const unsigned char **body,
                           size_t *len, X509 *certificate, size_t depth, int *alert, void *unused) {
    (void)type, (void)message, (void)certificate, (void)depth, (void)alert, (void)unused;
    const struct connection *c = connection_of(ssl);
    if (!c || !c->flight.identity.len) return 0;
    bool dropped = SSL_is_server(ssl) && SSL_get_early_data_status(ssl) != SSL_EARLY_DATA_ACCEPTED;
    keyfade_bytes chosen = dropped ? c->flight.extension_if_dropped : c->flight.extension;
    *body = chosen.data;
    *len = chosen.len;
    return 1;
}

static int read_clearance(SSL *ssl, unsigned type, unsigned message, const unsigned char *body,
                          size_t len, X509 *certificate, size_t depth, int *alert, void *unused) {
    (void)type, (void)message, (void)certificate, (void)depth, (void)alert, (void)unused;
    struct connection *c = connection_of(ssl);
    /* An answer that does not fit is no answer, and so no clearance. */
    if (c && len && len <= sizeof c->answer) memcpy(c->answer, body, c->answer_len = len);
    return 1;
}

static keyfade_status add_clearance(SSL_CTX *context) {
    return set_up(SSL_CTX_add_custom_ext(context, KEYFADE_TLS_EXTENSION, EXTENSION_CONTEXT,
                                         write_clearance, NULL, NULL, read_clearance, NULL));
}

static bool is_refresh(const SSL *ssl) {
    const unsigned char *protocol;
    unsigned len;
    SSL_get0_alpn_selected(ssl, &protocol, &len);
    return len == strlen(REFRESH_ALPN) && memcmp(protocol, REFRESH_ALPN, len) == 0;
}
