/* Letting a client in or refusing it, before the program sees its connection. */

static int never_resumable(SSL *ssl, int is_forward_secure) {
    (void)ssl, (void)is_forward_secure;
    return 1;
}

/* Applies the library's greeting to a handshake whose hello has just arrived. */
static keyfade_status set_access_rules(SSL *ssl, const struct connection *c) {
    if (c->greeting.sends_receipt) TRY(set_up(SSL_set_min_proto_version(ssl, TLS1_3_VERSION)));
    if (!c->endpoint->requires_certificates) return KEYFADE_OK;
    TRY(check_verifier(SSL_get_SSL_CTX(ssl), c->endpoint->chain_callback_offset));
    int mode = c->greeting.asks_in_handshake ? REQUIRE_CERTIFICATE : SSL_VERIFY_NONE;
    SSL_set_verify(ssl, mode, SSL_get_verify_callback(ssl));
    /* A resumed session shows no certificate and would be refused, so none is given out. */
    SSL_set_options(ssl, SSL_OP_NO_TICKET);
    SSL_set_not_resumable_session_callback(ssl, never_resumable);
    return set_up(SSL_set_num_tickets(ssl, 0));
}

/* Reads the client's proof, and the early data that it signs, into the buffer. */
static keyfade_status read_proof(SSL *ssl, struct connection *c, bool is_early) {
    for (size_t needed;;) {
        TRY(keyfade_tls_applicant_needed_len(c->applicant, is_early, slice_of(c->buffer), &needed));
        if (c->buffer->length >= needed) return KEYFADE_OK;
        if (c->phase == EARLY) {
            TRY(read_early(ssl, c));
        } else {
            TRY(advance(ssl, c, false));
            TRY(read_exactly(ssl, c->buffer, needed));
        }
    }
}

/* Queues the receipt. A refusal is kept in `c`, to be reported once the client has been told. */
static keyfade_status decide(SSL *ssl, struct connection *c) {
    /* A server-name callback may have changed these since the hello arrived. */
    if (c->psk && !c->endpoint->requires_certificates && SSL_get_verify_mode(ssl) & SSL_VERIFY_PEER)
        return usage(
            "a flight skips the client's certificate unless the context requires one "
            "before keyfade_openssl_server");
    if (c->greeting.sends_receipt && !c->is_receipt_due)
        return usage("a server-name callback must not switch contexts");

    bool is_early = SSL_get_early_data_status(ssl) == SSL_EARLY_DATA_ACCEPTED;
    keyfade_tls_binding binding = {0};
    TRY(read_proof(ssl, c, is_early));
    if (c->greeting.sends_receipt) TRY(bind_proof(ssl, is_early, &binding));
    keyfade_status status = keyfade_tls_applicant_decide(
        c->applicant, &binding, slice_of(c->buffer), verify_client, ssl, &c->entry);
    if (status && !c->entry.receipt.len) return status;
    keep_refusal(c, status);
    c->is_decided = true;
    c->buffer_read = c->entry.proof_len;
    return append(c->opening, c->entry.receipt.data, c->entry.receipt.len);
}

/* A socket that is closed with bytes unread is reset, and the refusal could be lost. */
static keyfade_status send_refusal(SSL *ssl, struct connection *c) {
    TRY(send_opening(ssl, c));
    TRY(advance(ssl, c, false));
    if (!c->is_closed) TRY(close_side(ssl));
    c->is_closed = true;
    for (size_t len = 0; c->discarded < MAX_DISCARDED; c->discarded += len) {
        unsigned char part[4096];
        TRY(read_some(ssl, part, sizeof part, &len));
        OPENSSL_cleanse(part, len);
    }
    return KEYFADE_OK;
}

keyfade_status keyfade_openssl_allow_client(SSL_CTX *context, const char *name) {
    const struct endpoint *endpoint = context ? endpoint_of(context) : NULL;
    if (!endpoint || !endpoint->server) return usage("call keyfade_openssl_server first");
    return keyfade_tls_server_allow_client(endpoint->server, name);
}

const char *keyfade_openssl_peer_name(const SSL *ssl) {
    const struct connection *c = ssl ? connection_of(ssl) : NULL;
    return c ? (const char *)c->entry.name.data : NULL;
}

X509 *keyfade_openssl_peer_certificate(const SSL *ssl) {
    return keyfade_openssl_peer_name(ssl) ? connection_of(ssl)->peer : NULL;
}
