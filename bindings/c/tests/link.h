/* A client and a server, over buffers so small that every call has to be repeated. */
#include <keyfade_openssl.h>

#include "check.h"

enum { PIPE_LEN = 700 };

/* Two connections, and the pipes between them. */
struct link {
    SSL *client, *server;
    BIO *client_end, *server_end;
    /* The last status of each side, with the message of its error. */
    keyfade_status sent, served;
    char client_error[512], server_error[512];
    size_t flight_len, received_len;
    char flight[32768], received[32768];
};

static char message[20000];
static SSL_CTX *clients;

static struct link *new_link(SSL_CTX *servers) {
    struct link *link = calloc(1, sizeof *link);
    BIO *near, *far;
    CHECK(BIO_new_bio_pair(&near, PIPE_LEN, &link->client_end, PIPE_LEN));
    CHECK(BIO_new_bio_pair(&far, PIPE_LEN, &link->server_end, PIPE_LEN));
    SSL_set_bio(link->client = SSL_new(clients), near, near);
    SSL_set_bio(link->server = SSL_new(servers), far, far);
    link->sent = link->served = KEYFADE_AGAIN;
    return link;
}

static void free_link(struct link *link) {
    SSL_free(link->client);
    SSL_free(link->server);
    BIO_free(link->client_end);
    BIO_free(link->server_end);
    free(link);
}

static void carry(BIO *from, BIO *to) {
    char part[PIPE_LEN];
    int len = BIO_read(from, part, (int)BIO_ctrl_get_write_guarantee(to));
    CHECK(len <= 0 || BIO_write(to, part, len) == len);
}

static void serve(struct link *link) {
    if (link->served == KEYFADE_AGAIN) {
        link->served = keyfade_openssl_accept(link->server);
        if (link->served > 0) strcpy(link->server_error, keyfade_last_error());
    }
    size_t len;
    while (link->served == KEYFADE_OK &&
           !keyfade_openssl_read(link->server, link->received + link->received_len, 1000, &len))
        link->received_len += len;
}

/* Sends the first `len` bytes of the message, or refreshes if `len` is negative. */
static void run(struct link *link, keyfade_client *client, long len) {
    for (int turn = 0; turn < 200; turn++) {
        if (link->sent == KEYFADE_AGAIN) {
            link->sent = len < 0
                             ? keyfade_openssl_refresh(link->client, client)
                             : keyfade_openssl_connect(link->client, client, message, (size_t)len);
            if (link->sent > 0) strcpy(link->client_error, keyfade_last_error());
        }
        carry(link->client_end, link->server_end);
        serve(link);
        carry(link->server_end, link->client_end);
    }
}

static bool was_early(const struct link *link) {
    return SSL_get_early_data_status(link->client) == SSL_EARLY_DATA_ACCEPTED;
}

static void expect_delivery(struct link *link, keyfade_client *client, long len, bool early) {
    run(link, client, len);
    CHECK(link->sent == KEYFADE_OK && was_early(link) == early);
    CHECK(link->received_len == (size_t)len && !memcmp(link->received, message, (size_t)len));
}

static void expect_failure(struct link *link, keyfade_client *client, keyfade_status status,
                           const char *words) {
    run(link, client, 10);
    CHECK(link->sent == status && strstr(link->client_error, words) && !link->received_len);
    /* Nothing gets through afterwards. */
    FAILS(keyfade_openssl_write(link->client, message, 10), USAGE, "has failed");
    CHECK(SSL_write(link->client, message, 10) <= 0);
    free_link(link);
}

/* Feeds a server's connection bytes all at once, and lets it answer into a void. */
static keyfade_status accept_recording(SSL *ssl, const struct link *recording) {
    BIO *input = BIO_new_mem_buf(recording->flight, (int)recording->flight_len);
    BIO_set_mem_eof_return(input, -1);
    SSL_set_bio(ssl, input, BIO_new(BIO_s_null()));
    return keyfade_openssl_accept(ssl);
}

static struct link *record_flight(struct link *link, keyfade_client *client) {
    SSL_set_bio(link->client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    CHECK(keyfade_openssl_connect(link->client, client, "ping", 4) == KEYFADE_AGAIN);
    link->flight_len =
        (size_t)BIO_read(SSL_get_wbio(link->client), link->flight, sizeof link->flight);
    return link;
}
