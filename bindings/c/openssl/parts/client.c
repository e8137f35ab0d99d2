/* Sending flights, and fetching the key. */

keyfade_status keyfade_openssl_client(SSL_CTX *context) {
    struct endpoint *endpoint;
    TRY(new_endpoint(context, &endpoint));
    SSL_CTX *throwaway = SSL_CTX_new(TLS_method());
    keyfade_status status =
        set_up(throwaway && SSL_CTX_set_min_proto_version(throwaway, TLS1_3_VERSION) &&
               SSL_CTX_set_ciphersuites(throwaway, SUITE) &&
               SSL_CTX_set1_groups_list(throwaway, "X25519:P-256"));
    if (!status) {
        SSL_CTX_set_psk_use_session_callback(throwaway, use_psk);
        SSL_CTX_set_psk_find_session_callback(throwaway, find_psk);
        ERR_clear_error();
        if (!keeps_its_psk(throwaway))
            status = openssl_failed("this OpenSSL fails the self-test for external PSKs");
    }
    if (!status) status = add_clearance(context);
    if (!status) status = add_options(context);
    if (status) return SSL_CTX_free(throwaway), status;
    endpoint->throwaway = throwaway;
    return KEYFADE_OK;
}

static keyfade_status set_server_name(SSL *ssl, keyfade_bytes published) {
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    char *address = X509_VERIFY_PARAM_get1_ip_asc(checks), name[256];
    bool has_name = address || X509_VERIFY_PARAM_get0_host(checks, 0);
    OPENSSL_free(address);
    ERR_clear_error();
    if (has_name) return KEYFADE_OK;
    if (!published.len) {
        if (!(SSL_get_verify_mode(ssl) & SSL_VERIFY_PEER)) return KEYFADE_OK;
        return usage("server.pub has no name to verify; set one in SSL_get0_param");
    }
    snprintf(name, sizeof name, "%.*s", (int)published.len, (const char *)published.data);
    if (X509_VERIFY_PARAM_set1_ip_asc(checks, name)) return KEYFADE_OK;
    TRY(set_up(X509_VERIFY_PARAM_set1_host(checks, name, 0)));
    return set_up(SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name) ||
                  SSL_set_tlsext_host_name(ssl, name));
}

/*
 * OpenSSL counts early data against its limit again each time that a blocked write is repeated. So
 * the whole flight goes into a buffer, and only flushing that can block.
 */
static keyfade_status add_flight_buffer(SSL *ssl) {
    BIO *socket = SSL_get_wbio(ssl), *buffer = BIO_new(BIO_f_buffer());
    if (!buffer || BIO_set_write_buffer_size(buffer, MAX_FLIGHT_LEN) <= 0 || !BIO_up_ref(socket))
        return BIO_free(buffer), set_up(false);
    BIO_set_next(buffer, socket);
    SSL_set0_wbio(ssl, buffer);
    return KEYFADE_OK;
}

static void remove_flight_buffer(SSL *ssl) {
    BIO *buffer = SSL_get_wbio(ssl), *socket = BIO_next(buffer);
    BIO_set_next(buffer, NULL);
    SSL_set0_wbio(ssl, socket);
}

/*
 * Makes the hello, on which an early proof depends. It waits in the flight's buffer, because sent
 * alone it would leave the data to Nagle's algorithm.
 */
static keyfade_status make_hello(SSL *ssl) {
    BIO *buffer = SSL_get_wbio(ssl), *socket = BIO_next(buffer), *memory = BIO_new(BIO_s_mem());
    TRY(set_up(memory != NULL));
    size_t none;
    BIO_set_next(buffer, memory);
    bool made = SSL_write_early_data(ssl, "", 0, &none);
    BIO_set_next(buffer, socket);
    char *hello;
    int len = (int)BIO_get_mem_data(memory, &hello);
    made = made && BIO_write(buffer, hello, len) == len;
    BIO_free(memory);
    return set_up(made);
}

static bool has_accepted_data(SSL *ssl, const struct connection *c) {
    return c->psk && SSL_session_reused(ssl) &&
           SSL_get_early_data_status(ssl) == SSL_EARLY_DATA_ACCEPTED;
}

static keyfade_status judge(SSL *ssl, struct connection *c) {
    /* An accepted PSK stands in for the certificate: only the key's owner could open it. */
    bool has_psk = c->psk && SSL_session_reused(ssl);
    keyfade_tls_pin pin;
    if (!has_psk) TRY(pin_of(SSL_get0_peer_certificate(ssl), &pin));
    return keyfade_tls_attempt_judge(c->attempt, has_psk ? NULL : &pin, has_accepted_data(ssl, c),
                                     c->answer, c->answer_len);
}

/* OpenSSL knows nothing of pins, and would show the client's certificate to anyone who asks. */
static int on_certificate_request(SSL *ssl, void *unused) {
    (void)unused;
    struct connection *c = connection_of(ssl);
    if (!c || c->phase != HANDSHAKE) return 1;
    keep_refusal(c, judge(ssl, c));
    return !c->refusal;
}

static keyfade_status start(SSL *ssl, struct connection *c, keyfade_client *client,
                            keyfade_tls_purpose purpose) {
    const struct endpoint *endpoint = endpoint_of(SSL_get_SSL_CTX(ssl));
    if (!endpoint || !endpoint->throwaway) return usage("call keyfade_openssl_client first");
    if (!SSL_get_wbio(ssl)) return usage("give the connection its socket first");
    /* OpenSSL would send the early data under that session, with none of our guarantees. */
    if (SSL_get_session(ssl)) return usage("the connection has a session to resume; use a new one");
    bool verifies = SSL_get_verify_mode(ssl) & SSL_VERIFY_PEER;
    keyfade_tls_identity identity = {0};
    keyfade_status status = find_identity(ssl, c, &identity);
    if (!status)
        status = keyfade_tls_attempt_start_with_proofs(client, purpose, verifies,
                                                       c->key ? &identity : NULL, &c->flight,
                                                       &c->hello, &c->attempt);
    free_identity(&identity);
    TRY(status);

    if (c->key && !verifies) SSL_set_cert_cb(ssl, on_certificate_request, NULL);
    SSL_set_psk_use_session_callback(ssl, use_psk);
    SSL_set_psk_client_callback(ssl, NULL);
    /* OpenSSL would refuse the flight's PSK for lacking this context, but only after delivery. */
    TRY(set_up(SSL_set_session_id_context(ssl, (const unsigned char *)"", 0)));
    TRY(set_up(SSL_set_min_proto_version(ssl, TLS1_3_VERSION) && set_flight_rules(ssl)));
    TRY(set_server_name(ssl, c->flight.server_name));
    if (c->flight.alpn.len) {
        unsigned char list[256] = {(unsigned char)c->flight.alpn.len};
        memcpy(list + 1, c->flight.alpn.data, list[0]);
        TRY(set_up(SSL_set_alpn_protos(ssl, list, 1u + list[0]) == 0));
    }
    if (!c->flight.secret.len) return c->phase = HANDSHAKE, KEYFADE_OK;
    TRY(take_secret(ssl, c));
    TRY(set_up(prime(endpoint->throwaway, c)));
    TRY(add_flight_buffer(ssl));
    return c->key ? make_hello(ssl) : KEYFADE_OK;
}

/* Finds a client's connection, or starts it. */
static keyfade_status resume(SSL *ssl, keyfade_client *client, keyfade_tls_purpose purpose,
                             struct connection **c) {
    if (ssl && SSL_in_before(ssl)) {
        TRY(new_connection(ssl, c));
        SSL_set_connect_state(ssl);
        ERR_clear_error();
        TRY(conclude(ssl, *c, start(ssl, *c, client, purpose)));
    }
    TRY(live_connection(ssl, c));
    return (*c)->attempt ? KEYFADE_OK : usage("the connection is open already");
}

/* Until this has passed, the server is not trusted and nothing more may be sent. */
static keyfade_status finish_handshake(SSL *ssl, struct connection *c) {
    if (c->phase != HANDSHAKE) return KEYFADE_OK;
    keyfade_status status = io(ssl, SSL_do_handshake(ssl));
    if (status > KEYFADE_OK && SSL_get_verify_mode(ssl) & SSL_VERIFY_PEER &&
        SSL_get_verify_result(ssl) != X509_V_OK)
        keyfade_tls_attempt_distrust(c->attempt);
    if (c->refusal) return keyfade_tls_fail(c->refusal, c->refusal_message);
    TRY(status);
    TRY(judge(ssl, c));
    c->phase = OPEN;
    if (has_accepted_data(ssl, c)) return KEYFADE_OK;
    c->sent_len = 0;
    return c->key && c->is_receipt_due ? queue_proof(ssl, c, (keyfade_tls_slice){0}) : KEYFADE_OK;
}

static keyfade_status end_attempt(struct connection *c) {
    keyfade_close(c->attempt);
    c->attempt = NULL;
    return KEYFADE_OK;
}

static keyfade_status send_flight(SSL *ssl, struct connection *c, const void *data, size_t len) {
    c->sent_len = len < c->hello.room ? len : c->hello.room;
    if (c->key && !c->opening->length)
        TRY(queue_proof(ssl, c, (keyfade_tls_slice){data, c->sent_len}));
    c->data_has_left = true;
    TRY(c->key ? send_opening(ssl, c) : write_all(ssl, c, data, c->sent_len));
    remove_flight_buffer(ssl);
    c->phase = HANDSHAKE;
    return KEYFADE_OK;
}

/* Sends whatever the server does not have yet of the first `len` bytes. */
static keyfade_status send_data(SSL *ssl, struct connection *c, const char *data, size_t len) {
    if (len <= c->sent_len) return KEYFADE_OK;
    c->data_has_left = true;
    TRY(write_all(ssl, c, data + c->sent_len, len - c->sent_len));
    c->sent_len = len;
    return KEYFADE_OK;
}

static keyfade_status run_connect(SSL *ssl, struct connection *c, const char *data, size_t len) {
    if (c->phase == EARLY) TRY(send_flight(ssl, c, data, len));
    TRY(finish_handshake(ssl, c));
    /* Only a late proof is answered a round trip later, and the data does not wait for that. */
    if (!c->key || has_accepted_data(ssl, c)) TRY(read_receipt(ssl, c));
    TRY(send_opening(ssl, c));
    TRY(send_data(ssl, c, data, len < MAX_BEFORE_RECEIPT ? len : MAX_BEFORE_RECEIPT));
    TRY(read_receipt(ssl, c));
    TRY(send_data(ssl, c, data, len));
    c->is_usable = true;
    return end_attempt(c);
}

keyfade_status keyfade_openssl_connect(SSL *ssl, keyfade_client *client, const void *data,
                                       size_t len) {
    struct connection *c;
    keyfade_tls_purpose purpose = len ? KEYFADE_TLS_FLIGHT : KEYFADE_TLS_HANDSHAKE;
    keyfade_status status =
        !data && len ? usage("the data is null") : resume(ssl, client, purpose, &c);
    if (!status) status = conclude(ssl, c, run_connect(ssl, c, data, len));
    if (status <= KEYFADE_OK) return status;
    /* Even a misuse must not pass for "not sent" once an earlier call has sent the data. */
    c = ssl ? connection_of(ssl) : NULL;
    if (c && c->phase == FAILED) end_attempt(c);
    if (!c || !c->data_has_left) return status;
    return keyfade_tls_fail(KEYFADE_ERROR_DELIVERY_UNKNOWN, keyfade_last_error());
}

static keyfade_status run_refresh(SSL *ssl, struct connection *c) {
    TRY(finish_handshake(ssl, c));
    if (!is_refresh(ssl))
        return keyfade_tls_fail(KEYFADE_ERROR_OTHER, "it speaks TLS but is not a keyfade server");
    TRY(send_opening(ssl, c));
    TRY(read_receipt(ssl, c));
    keyfade_status status = KEYFADE_OK;
    while (status != KEYFADE_END && c->buffer->length <= KEYFADE_TLS_MAX_REFRESH_LEN) {
        unsigned char part[4096];
        size_t len = 0;
        status = read_some(ssl, part, sizeof part, &len);
        TRY(status == KEYFADE_END ? KEYFADE_OK : status);
        TRY(append(c->buffer, part, len));
    }
    /* Nothing depends on the server hearing this. */
    SSL_shutdown(ssl);
    ERR_clear_error();

    int days = 0, seconds = 0;
    ASN1_TIME_diff(&days, &seconds, NULL, X509_get0_notAfter(SSL_get0_peer_certificate(ssl)));
    int64_t seconds_left = days * INT64_C(86400) + seconds;
    TRY(keyfade_tls_attempt_refresh(c->attempt, (const uint8_t *)c->buffer->data, c->buffer->length,
                                    seconds_left > 0 ? (uint64_t)seconds_left : 0));
    return end_attempt(c);
}

keyfade_status keyfade_openssl_refresh(SSL *ssl, keyfade_client *client) {
    struct connection *c;
    TRY(resume(ssl, client, KEYFADE_TLS_REFRESH, &c));
    return conclude(ssl, c, run_refresh(ssl, c));
}
