/* Reading, writing and closing, during and after early data. */

/* Adds to a server's buffer the next record of early data, or learns that there is no more. */
static keyfade_status read_early(SSL *ssl, struct connection *c) {
    unsigned char part[KEYFADE_TLS_MAX_EARLY_DATA];
    size_t len = 0;
    int result = SSL_read_early_data(ssl, part, sizeof part, &len);
    TRY(io(ssl, result));
    if (result == SSL_READ_EARLY_DATA_FINISH) c->phase = HANDSHAKE;
    /* A client has a name only once all that it signed has been read. */
    keyfade_status status =
        len && c->entry.name.len
            ? keyfade_tls_fail(KEYFADE_ERROR_OTHER,
                               "the early data goes on past the bytes that the client signed")
            : append(c->buffer, part, len);
    OPENSSL_cleanse(part, len);
    return status;
}

/* Takes a server's handshake on, until it ends or, if `hasty`, until early data is waiting. */
static keyfade_status advance(SSL *ssl, struct connection *c, bool hasty) {
    while (c->phase == EARLY) {
        if (hasty && c->buffer_read < c->buffer->length) return KEYFADE_OK;
        TRY(read_early(ssl, c));
    }
    if (c->phase == HANDSHAKE) {
        TRY(io(ssl, SSL_do_handshake(ssl)));
        c->phase = OPEN;
    }
    return KEYFADE_OK;
}

/* Goes on from where a repeated call stopped, which matters with SSL_MODE_ENABLE_PARTIAL_WRITE. */
static keyfade_status write_all(SSL *ssl, struct connection *c, const void *data, size_t len) {
    for (size_t part = 0; c->written < len; c->written += part) {
        const char *rest = (const char *)data + c->written;
        size_t left = len - c->written, early = left < EARLY_RECORD_LEN ? left : EARLY_RECORD_LEN;
        TRY(io(ssl, c->phase == EARLY ? SSL_write_early_data(ssl, rest, early, &part)
                                      : SSL_write_ex(ssl, rest, left, &part)));
    }
    c->written = 0;
    return KEYFADE_OK;
}

static keyfade_status send_opening(SSL *ssl, struct connection *c) {
    if (c->opening->length) TRY(write_all(ssl, c, c->opening->data, c->opening->length));
    c->opening->length = 0;
    return KEYFADE_OK;
}

static keyfade_status read_some(SSL *ssl, void *buffer, size_t capacity, size_t *len) {
    if (SSL_read_ex(ssl, buffer, capacity, len)) return KEYFADE_OK;
    return SSL_get_error(ssl, 0) == SSL_ERROR_ZERO_RETURN ? KEYFADE_END : io(ssl, 0);
}

/* Fills a buffer to `total` bytes, and leaves the rest of the stream in OpenSSL. */
static keyfade_status read_exactly(SSL *ssl, BUF_MEM *buffer, size_t total) {
    while (buffer->length < total) {
        unsigned char part[4096];
        size_t left = total - buffer->length, len = 0;
        keyfade_status status = read_some(ssl, part, left < sizeof part ? left : sizeof part, &len);
        if (status == KEYFADE_END)
            return keyfade_tls_fail(KEYFADE_ERROR_OTHER, "the peer closed the connection too soon");
        TRY(status ? status : append(buffer, part, len));
    }
    return KEYFADE_OK;
}

static keyfade_status close_side(SSL *ssl) {
    int result = SSL_shutdown(ssl);
    return result >= 0 ? KEYFADE_OK : io(ssl, result);
}

/* No byte passes in either direction until the server is trusted and the client is let in. */
static keyfade_status usable_connection(SSL *ssl, struct connection **c) {
    TRY(live_connection(ssl, c));
    if ((*c)->is_usable) return KEYFADE_OK;
    return conclude(ssl, *c,
                    usage(SSL_is_server(ssl) ? "keyfade_openssl_accept has not finished"
                                             : "keyfade_openssl_connect has not finished"));
}

static keyfade_status run_read(SSL *ssl, struct connection *c, void *buffer, size_t capacity,
                               size_t *len) {
    if (c->buffer_read == c->buffer->length) TRY(advance(ssl, c, true));
    size_t waiting = c->buffer->length - c->buffer_read;
    if (!waiting) return read_some(ssl, buffer, capacity, len);
    *len = waiting < capacity ? waiting : capacity;
    memcpy(buffer, c->buffer->data + c->buffer_read, *len);
    c->buffer_read += *len;
    return KEYFADE_OK;
}

keyfade_status keyfade_openssl_read(SSL *ssl, void *buffer, size_t capacity, size_t *len) {
    struct connection *c;
    if (!buffer || !capacity || !len) return usage("the buffer is null or empty");
    *len = 0;
    TRY(usable_connection(ssl, &c));
    return conclude(ssl, c, run_read(ssl, c, buffer, capacity, len));
}

keyfade_status keyfade_openssl_write(SSL *ssl, const void *data, size_t len) {
    struct connection *c;
    if (!data && len) return usage("the data is null");
    TRY(usable_connection(ssl, &c));
    bool may_reply_early = c->phase == EARLY && c->buffer->length;
    keyfade_status status = may_reply_early ? KEYFADE_OK : advance(ssl, c, false);
    return conclude(ssl, c, status ? status : write_all(ssl, c, data, len));
}

keyfade_status keyfade_openssl_shutdown(SSL *ssl) {
    struct connection *c;
    TRY(usable_connection(ssl, &c));
    keyfade_status status = advance(ssl, c, false);
    return conclude(ssl, c, status ? status : close_side(ssl));
}
