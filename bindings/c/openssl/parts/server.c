/* Taking flights, and serving the key. */

static bool hello_extension(void *ssl, uint16_t type, const uint8_t **body, size_t *len) {
    return SSL_client_hello_get0_ext(ssl, type, body, len) == 1;
}

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* The client's IP address, inside `room`. It is empty unless the connection is on an IP socket. */
static keyfade_tls_slice client_address(const SSL *ssl, union address *room) {
    socklen_t len = sizeof *room;
    int fd = SSL_get_rfd(ssl);
    int family = fd < 0 || getpeername(fd, &room->any, &len) ? AF_UNSPEC : room->any.sa_family;
    if (family == AF_INET) return (keyfade_tls_slice){(const uint8_t *)&room->v4.sin_addr, 4};
    if (family == AF_INET6) return (keyfade_tls_slice){room->v6.sin6_addr.s6_addr, 16};
    return (keyfade_tls_slice){NULL, 0};
}

static keyfade_status admit(SSL *ssl, struct connection *c) {
    union address room;
    TRY(keyfade_tls_server_greet(c->endpoint->server, hello_extension, ssl,
                                 client_address(ssl, &room), &c->flight, &c->greeting,
                                 &c->applicant));
    TRY(set_access_rules(ssl, c));
    /* Clients without a flight keep the program's own settings. */
    if (c->flight.identity.len) TRY(set_up(set_flight_rules(ssl)));
    return c->flight.secret.len ? take_secret(ssl, c) : KEYFADE_OK;
}

static int on_hello(SSL *ssl, int *alert, void *unused) {
    (void)unused;
    struct connection *c = connection_of(ssl);
    *alert = SSL_AD_HANDSHAKE_FAILURE;
    if (!c || !c->accepting) return SSL_CLIENT_HELLO_ERROR;
    /* A second hello, after HelloRetryRequest, belongs to the first one's flight. */
    if (!c->hello_seen) keep_refusal(c, admit(ssl, c));
    c->hello_seen = true;
    return c->refusal ? SSL_CLIENT_HELLO_ERROR : SSL_CLIENT_HELLO_SUCCESS;
}

/* Early data under a session ticket could be replayed. */
static int allow_early_data(SSL *ssl, void *unused) {
    (void)unused;
    const struct connection *c = connection_of(ssl);
    return c && c->psk;
}

static bool select_from(const unsigned char *offered, unsigned len, const unsigned char *wanted,
                        const unsigned char **selected, unsigned char *selected_len) {
    return SSL_select_next_proto((unsigned char **)selected, selected_len, wanted, 1u + wanted[0],
                                 offered, len) == OPENSSL_NPN_NEGOTIATED;
}

static int select_protocol(SSL *ssl, const unsigned char **selected, unsigned char *selected_len,
                           const unsigned char *offered, unsigned len, void *unused) {
    (void)unused;
    static const unsigned char refresh[] = "\x0d" REFRESH_ALPN;
    const struct connection *c = connection_of(ssl);
    if (!c) return SSL_TLSEXT_ERR_ALERT_FATAL;
    /* A key is served only under a certificate. */
    if (!c->flight.identity.len && select_from(offered, len, refresh, selected, selected_len))
        return SSL_TLSEXT_ERR_OK;
    if (!c->flight.identity.len && c->endpoint->select_other)
        return c->endpoint->select_other(ssl, selected, selected_len, offered, len,
                                         c->endpoint->select_argument);
    if (!c->endpoint->alpn[0]) return SSL_TLSEXT_ERR_NOACK;
    bool agreed = select_from(offered, len, c->endpoint->alpn, selected, selected_len);
    return agreed ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static keyfade_status check_required(int verify_mode) {
    if ((verify_mode & (REQUIRE_CERTIFICATE | SSL_VERIFY_POST_HANDSHAKE)) == REQUIRE_CERTIFICATE)
        return KEYFADE_OK;
    return usage(
        "client certificates cannot be optional; use SSL_VERIFY_PEER with "
        "SSL_VERIFY_FAIL_IF_NO_PEER_CERT, and without SSL_VERIFY_POST_HANDSHAKE");
}

/* Pins each self-signed certificate, since any of them may be chosen for a client. */
static keyfade_status collect_pins(SSL_CTX *context, keyfade_tls_pin *pins, size_t *count) {
    X509 *current = SSL_CTX_get0_certificate(context);
    keyfade_status status = KEYFADE_OK;
    for (long more = SSL_CTX_set_current_cert(context, SSL_CERT_SET_FIRST);
         more && !status && *count < MAX_PINS;
         more = SSL_CTX_set_current_cert(context, SSL_CERT_SET_NEXT)) {
        X509 *certificate = SSL_CTX_get0_certificate(context);
        if (X509_self_signed(certificate, 0) == 1) status = pin_of(certificate, &pins[(*count)++]);
    }
    SSL_CTX_select_current_cert(context, current);
    return status;
}

/* Early data may be sent to any name that one of the context's certificates is for. */
static keyfade_status add_names(SSL_CTX *context, keyfade_tls_server *server) {
    X509 *current = SSL_CTX_get0_certificate(context);
    keyfade_status status = KEYFADE_OK;
    for (long more = SSL_CTX_set_current_cert(context, SSL_CERT_SET_FIRST); more && !status;
         more = SSL_CTX_set_current_cert(context, SSL_CERT_SET_NEXT)) {
        GENERAL_NAMES *names =
            X509_get_ext_d2i(SSL_CTX_get0_certificate(context), NID_subject_alt_name, NULL, NULL);
        for (int i = 0; i < sk_GENERAL_NAME_num(names) && !status; i++) {
            const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
            if (name->type != GEN_DNS) continue;
            status = keyfade_tls_server_add_name(server, dns_name(name).data, dns_name(name).len);
        }
        GENERAL_NAMES_free(names);
    }
    SSL_CTX_select_current_cert(context, current);
    return status;
}

keyfade_status keyfade_openssl_server(SSL_CTX *context, const char *state_directory,
                                      const keyfade_server_options *options) {
    if (!context) return usage("the context is null");
    if (!SSL_CTX_get0_certificate(context)) return usage("give the context its certificate first");
    bool requires_certificates = SSL_CTX_get_verify_mode(context) & SSL_VERIFY_PEER;
    size_t chain_callback_offset = 0;
    if (requires_certificates) {
        TRY(check_required(SSL_CTX_get_verify_mode(context)));
        TRY(check_verifier(context, chain_callback_offset = find_chain_callback()));
    }
    keyfade_tls_pin pins[MAX_PINS];
    size_t pin_count = 0;
    TRY(collect_pins(context, pins, &pin_count));

    keyfade_tls_server *server;
    TRY(keyfade_tls_server_start_with_proofs(state_directory, options, pins, pin_count,
                                             requires_certificates, &server));
    struct endpoint *endpoint;
    keyfade_status status = add_names(context, server);
    if (!status) status = new_endpoint(context, &endpoint);
    if (status) return keyfade_close(server), status;
    endpoint->server = server;
    endpoint->requires_certificates = requires_certificates;
    endpoint->chain_callback_offset = chain_callback_offset;
    if (options && options->alpn) {
        /* The library has checked that it fits. */
        endpoint->alpn[0] = (unsigned char)strlen(options->alpn);
        memcpy(endpoint->alpn + 1, options->alpn, endpoint->alpn[0]);
    }
    SSL_CTX_set_client_hello_cb(context, on_hello, NULL);
    SSL_CTX_set_psk_find_session_callback(context, find_psk);
    SSL_CTX_set_allow_early_data_cb(context, allow_early_data, NULL);
    SSL_CTX_set_alpn_select_cb(context, select_protocol, NULL);
    TRY(add_clearance(context));
    return add_options(context);
}

keyfade_status keyfade_openssl_set_alpn_select_cb(SSL_CTX *context,
                                                  SSL_CTX_alpn_select_cb_func callback,
                                                  void *argument) {
    struct endpoint *endpoint = context ? endpoint_of(context) : NULL;
    if (!endpoint || !endpoint->server) return usage("call keyfade_openssl_server first");
    endpoint->select_other = callback;
    endpoint->select_argument = argument;
    return KEYFADE_OK;
}

static keyfade_status queue_key(struct connection *c) {
    keyfade_bytes key;
    TRY(keyfade_tls_server_refresh(c->endpoint->server, &key));
    keyfade_status status = append(c->opening, key.data, key.len);
    keyfade_bytes_free(&key);
    return status;
}

/* No connection gets to the program or the key in any other way. */
static keyfade_status run_accept(SSL *ssl, struct connection *c) {
    if (!c->is_decided) {
        c->accepting = true;
        keyfade_status status = advance(ssl, c, true);
        c->accepting = false;
        if (c->refusal) return keyfade_tls_fail(c->refusal, c->refusal_message);
        TRY(status);
        TRY(decide(ssl, c));
        if (!c->refusal && is_refresh(ssl)) TRY(queue_key(c));
    }
    if (c->refusal) {
        if (send_refusal(ssl, c) == KEYFADE_AGAIN) return KEYFADE_AGAIN;
        return keyfade_tls_fail(c->refusal, c->refusal_message);
    }
    TRY(send_opening(ssl, c));
    if (!is_refresh(ssl)) return c->is_usable = true, KEYFADE_OK;
    TRY(close_side(ssl));
    return KEYFADE_END;
}

keyfade_status keyfade_openssl_accept(SSL *ssl) {
    struct connection *c;
    if (ssl && SSL_in_before(ssl)) {
        const struct endpoint *endpoint = endpoint_of(SSL_get_SSL_CTX(ssl));
        if (!endpoint || !endpoint->server) return usage("call keyfade_openssl_server first");
        TRY(new_connection(ssl, &c));
        c->endpoint = endpoint;
        SSL_set_accept_state(ssl);
    }
    TRY(live_connection(ssl, &c));
    if (!SSL_is_server(ssl)) return usage("the connection is a client's");
    return conclude(ssl, c, run_accept(ssl, c));
}
