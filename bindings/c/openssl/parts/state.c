/* What is kept in OpenSSL's objects, and how errors are reported. */

enum phase { EARLY, HANDSHAKE, OPEN, FAILED };

/* What a context owns: a server, or a client's context for hellos that are never sent. */
struct endpoint {
    keyfade_tls_server *server;
    bool requires_certificates;
    size_t chain_callback_offset;
    unsigned char alpn[256];
    SSL_CTX_alpn_select_cb_func select_other;
    void *select_argument;
    SSL_CTX *throwaway;
};

struct connection {
    enum phase phase;
    keyfade_tls_flight flight;
    SSL_SESSION *psk;
    /* What has been read ahead of the program: a proof and early data, or a receipt or key. */
    BUF_MEM *buffer;
    /* What is to be written before the program's data: a proof, or a receipt and perhaps a key. */
    BUF_MEM *opening;
    size_t buffer_read, written;
    /* The server has promised a receipt. A client clears this once it has read it. */
    bool is_receipt_due;
    /* The program may read and write. */
    bool is_usable;
    /* Why the peer was refused, or refused us. Later errors would hide it. */
    keyfade_status refusal;
    char refusal_message[256];

    const struct endpoint *endpoint;
    keyfade_tls_applicant *applicant;
    keyfade_tls_greeting greeting;
    keyfade_tls_entry entry;
    X509 *peer;
    bool accepting, hello_seen, is_decided, is_closed;
    size_t discarded;

    keyfade_tls_attempt *attempt;
    keyfade_tls_hello hello;
    /* The key of the client's certificate, if it has one. */
    EVP_PKEY *key;
    unsigned char answer[64];
    size_t answer_len;
    /* How much of the program's data is in the flight and, after the handshake, has been sent. */
    size_t sent_len;
    bool data_has_left;
};

static int endpoint_index = -1, connection_index = -1;

static keyfade_status usage(const char *message) {
    return keyfade_tls_fail(KEYFADE_ERROR_USAGE, message);
}

static keyfade_status openssl_failed(const char *task) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    char message[256];
    snprintf(message, sizeof message, "%s: %s", task, reason ? reason : "the connection broke");
    ERR_clear_error();
    return keyfade_tls_fail(KEYFADE_ERROR_OTHER, message);
}

static keyfade_status set_up(bool succeeded) {
    return succeeded ? KEYFADE_OK : openssl_failed("cannot set up OpenSSL");
}

/* The status of an OpenSSL call that reads or writes. */
static keyfade_status io(SSL *ssl, int result) {
    int error = result > 0 ? SSL_ERROR_NONE : SSL_get_error(ssl, result);
    if (error == SSL_ERROR_NONE) return KEYFADE_OK;
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return KEYFADE_AGAIN;
    /* OpenSSL 3.0's own buffer hides that flushing the flight's buffer, below it, has blocked. */
    if (error == SSL_ERROR_SYSCALL && SSL_want_write(ssl) && BIO_should_retry(SSL_get_wbio(ssl)))
        return KEYFADE_AGAIN;
    return openssl_failed(SSL_is_init_finished(ssl) ? "TLS failed" : "the TLS handshake failed");
}

static void keep_refusal(struct connection *c, keyfade_status status) {
    c->refusal = status;
    if (status) snprintf(c->refusal_message, sizeof c->refusal_message, "%s", keyfade_last_error());
}

/* Makes an error final, so that not even OpenSSL's own functions can send anything after it. */
static keyfade_status conclude(SSL *ssl, struct connection *c, keyfade_status status) {
    if (status > KEYFADE_OK) {
        c->phase = FAILED;
        SSL_set_shutdown(ssl, SSL_SENT_SHUTDOWN | SSL_RECEIVED_SHUTDOWN);
    }
    return status;
}

static void free_endpoint(struct endpoint *endpoint) {
    if (!endpoint) return;
    keyfade_close(endpoint->server);
    SSL_CTX_free(endpoint->throwaway);
    OPENSSL_free(endpoint);
}

static void free_connection(struct connection *c) {
    if (!c) return;
    keyfade_tls_flight_free(&c->flight);
    keyfade_bytes_free(&c->entry.receipt);
    keyfade_bytes_free(&c->entry.name);
    keyfade_bytes_free(&c->hello.options);
    keyfade_close(c->applicant);
    keyfade_close(c->attempt);
    X509_free(c->peer);
    EVP_PKEY_free(c->key);
    SSL_SESSION_free(c->psk);
    BUF_MEM_free(c->buffer);
    BUF_MEM_free(c->opening);
    OPENSSL_free(c);
}

static void on_free(void *owner, void *state, CRYPTO_EX_DATA *all, int index, long is_connection,
                    void *unused) {
    (void)owner, (void)all, (void)index, (void)unused;
    is_connection ? free_connection(state) : free_endpoint(state);
}

static void reserve_indexes(void) {
    endpoint_index = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, on_free);
    connection_index = SSL_get_ex_new_index(1, NULL, NULL, NULL, on_free);
}

static bool has_indexes(void) {
    static CRYPTO_ONCE once = CRYPTO_ONCE_STATIC_INIT;
    return CRYPTO_THREAD_run_once(&once, reserve_indexes) && endpoint_index >= 0 &&
           connection_index >= 0;
}

static struct endpoint *endpoint_of(const SSL_CTX *context) {
    return has_indexes() ? SSL_CTX_get_ex_data(context, endpoint_index) : NULL;
}

static struct connection *connection_of(const SSL *ssl) {
    return has_indexes() ? SSL_get_ex_data(ssl, connection_index) : NULL;
}

static keyfade_status new_endpoint(SSL_CTX *context, struct endpoint **endpoint) {
    if (!context) return usage("the context is null");
    if (endpoint_of(context)) return usage("this context is set up for keyfade already");
    *endpoint = OPENSSL_zalloc(sizeof **endpoint);
    if (*endpoint && SSL_CTX_set_ex_data(context, endpoint_index, *endpoint)) return KEYFADE_OK;
    OPENSSL_free(*endpoint);
    return set_up(false);
}

/* Drops whatever an SSL kept from before SSL_clear, so that no verdict serves twice. */
static keyfade_status new_connection(SSL *ssl, struct connection **c) {
    struct connection *old = connection_of(ssl), *new = OPENSSL_zalloc(sizeof *new);
    bool made = new && (new->buffer = BUF_MEM_new()) && (new->opening = BUF_MEM_new()) &&
                SSL_set_ex_data(ssl, connection_index, new);
    free_connection(made ? old : new);
    *c = made ? new : NULL;
    /* A connection that was cut must never look closed. */
    SSL_clear_options(ssl, SSL_OP_IGNORE_UNEXPECTED_EOF);
    return set_up(made);
}

static keyfade_status live_connection(SSL *ssl, struct connection **c) {
    if (!ssl) return usage("the connection is null");
    *c = connection_of(ssl);
    if (!*c) return usage("the connection was not started by keyfade");
    ERR_clear_error();
    return (*c)->phase == FAILED ? usage("the connection has failed; free it") : KEYFADE_OK;
}

static keyfade_tls_slice slice_of(const BUF_MEM *buffer) {
    return (keyfade_tls_slice){(const uint8_t *)buffer->data, buffer->length};
}

static keyfade_status append(BUF_MEM *buffer, const void *data, size_t len) {
    size_t start = buffer->length;
    if (len == 0) return KEYFADE_OK;
    TRY(set_up(BUF_MEM_grow_clean(buffer, start + len)));
    memcpy(buffer->data + start, data, len);
    return KEYFADE_OK;
}
