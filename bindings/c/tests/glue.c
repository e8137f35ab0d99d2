/*
 * Both halves of the OpenSSL glue, over buffers so small that every call has to be repeated.
 *
 *     glue CERTIFICATE CERTIFICATE-KEY OTHER-CERTIFICATE OTHER-KEY
 *
 * The certificates are self-signed, for localhost and any host in wild.test. State directories go
 * in the working directory.
 */
#include "link.h"

static char **files;

static SSL_CTX *new_server(int certificate, const char *directory, const char *alpn) {
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    CHECK(SSL_CTX_use_certificate_chain_file(context, files[2 * certificate]));
    CHECK(SSL_CTX_use_PrivateKey_file(context, files[2 * certificate + 1], SSL_FILETYPE_PEM));
    /* Under valgrind, the default window would pass before a clearance came. */
    keyfade_server_options options = {.server_name = "localhost",
                                      .alpn = alpn,
                                      .rate = 0.05,
                                      .epoch_seconds = 600,
                                      .clearance_window_seconds = 120};
    if (directory) OK(keyfade_openssl_server(context, directory, &options));
    return context;
}

static bool wants_refresh(const keyfade_client *client) {
    bool wanted;
    OK(keyfade_client_wants_refresh(client, &wanted));
    return wanted;
}

static void refresh(SSL_CTX *servers, keyfade_client *client) {
    struct link *link = new_link(servers);
    CHECK(wants_refresh(client));
    run(link, client, -1);
    CHECK(link->sent == KEYFADE_OK && link->served == KEYFADE_END && !wants_refresh(client));
    free_link(link);
}

static void data_of_any_length_arrives_once(SSL_CTX *servers, keyfade_client *client) {
    const long lengths[] = {0, 1, 16384, sizeof message};
    CHECK(!wants_refresh(client));
    for (int i = 0; i < 4; i++) {
        struct link *link = new_link(servers);
        if (i % 2) SSL_set_mode(link->client, SSL_MODE_ENABLE_PARTIAL_WRITE);
        expect_delivery(link, client, lengths[i], lengths[i] > 0);
        free_link(link);
    }
    /* The first use of a key is followed by a check of the certificate. */
    refresh(servers, client);
}

static void a_flight_alone_gets_a_reply_but_only_once(SSL_CTX *servers, keyfade_client *client) {
    struct link *link = record_flight(new_link(servers), client);
    size_t len;
    OK(accept_recording(link->server, link));
    OK(keyfade_openssl_read(link->server, link->received, 100, &len));
    CHECK(len == 4 && !memcmp(link->received, "ping", 4));
    OK(keyfade_openssl_write(link->server, "pong", 4));

    /* The same object again, which must not remember its verdict. */
    CHECK(SSL_clear(link->server) && SSL_set_session(link->server, NULL));
    CHECK(accept_recording(link->server, link) == KEYFADE_AGAIN);
    CHECK(SSL_get_early_data_status(link->server) == SSL_EARLY_DATA_REJECTED);

    /* The client gave up, so it sends no early data until it has refreshed. */
    free_link(link);
    expect_delivery(link = new_link(servers), client, 10, false);
    free_link(link);
    refresh(servers, client);
}

static void a_flight_that_was_taken_elsewhere_is_not_sent_again(SSL_CTX *servers,
                                                                keyfade_client *client) {
    struct link *link = record_flight(new_link(servers), client);
    SSL *first = SSL_new(servers);
    OK(accept_recording(first, link));
    SSL_free(first);

    BIO *to_server = SSL_get_wbio(link->client), *to_client = SSL_get_rbio(link->client);
    CHECK(BIO_write(to_server, link->flight, (int)link->flight_len) > 0);
    CHECK(BIO_up_ref(to_server) && BIO_up_ref(to_client));
    SSL_set_bio(link->server, to_server, to_client);
    expect_failure(link, client, KEYFADE_ERROR_DELIVERY_UNKNOWN, "seen this flight before");
    refresh(servers, client);
}

static void a_wildcard_name_gets_early_data(SSL_CTX *servers, keyfade_client *client) {
    struct link *link = new_link(servers);
    CHECK(SSL_set_tlsext_host_name(link->client, "api.wild.test"));
    expect_delivery(link, client, 10, true);
    free_link(link);
}

static void a_cleared_flight_goes_again(SSL_CTX *servers, keyfade_client *client) {
    /* Once for another name, and once through HelloRetryRequest. */
    for (int retry = 0; retry < 2; retry++) {
        struct link *link = new_link(servers);
        CHECK(SSL_set1_groups_list(link->client, "X25519:P-384"));
        CHECK(retry ? SSL_set1_groups_list(link->server, "P-384")
                    : SSL_set_tlsext_host_name(link->client, "elsewhere.test"));
        expect_delivery(link, client, sizeof message, false);
        free_link(link);
        refresh(servers, client);
    }
}

static void only_a_trusted_keyfade_server_is_believed(keyfade_client *client) {
    SSL_CTX *stranger = new_server(1, "other-state", "echo"), *plain = new_server(0, NULL, NULL);
    expect_failure(new_link(stranger), client, KEYFADE_ERROR_DELIVERY_UNKNOWN, "not pinned");
    /* There is no flight this time, so nothing has left. */
    expect_failure(new_link(stranger), client, KEYFADE_ERROR_OTHER, "not pinned");
    struct link *link = new_link(stranger);
    SSL_set_verify(link->client, SSL_VERIFY_PEER, NULL);
    expect_failure(link, client, KEYFADE_ERROR_OTHER, "certificate verify failed");

    /* The right certificate, on a server that knows nothing of flights. */
    OK(keyfade_client_open("state/server.pub", &client));
    link = new_link(plain);
    for (int turn = 0; turn < 100 && link->sent == KEYFADE_AGAIN; turn++) {
        link->sent = keyfade_openssl_connect(link->client, client, message, 10);
        carry(link->client_end, link->server_end);
        SSL_accept(link->server);
        carry(link->server_end, link->client_end);
    }
    FAILS(link->sent, DELIVERY_UNKNOWN, "no keyfade answer");
    free_link(link);
    keyfade_close(client);
    SSL_CTX_free(stranger);
    SSL_CTX_free(plain);
}

static void a_certificate_authority_replaces_the_pins(SSL_CTX *servers, keyfade_client *client) {
    CHECK(SSL_CTX_load_verify_file(clients, files[0]));
    struct link *link = new_link(servers);
    SSL_set_verify(link->client, SSL_VERIFY_PEER, NULL);
    expect_delivery(link, client, 0, false);
    free_link(link);

    link = new_link(servers);
    SSL_set_verify(link->client, SSL_VERIFY_PEER, NULL);
    CHECK(X509_VERIFY_PARAM_set1_host(SSL_get0_param(link->client), "elsewhere.test", 0));
    expect_failure(link, client, KEYFADE_ERROR_OTHER, "certificate verify failed");
}

static void a_refused_certificate_stops_early_data(SSL_CTX *servers, keyfade_client *client) {
    SSL_CTX *stranger = new_server(1, "third-state", "echo");
    for (int verifies = 0; verifies < 2; verifies++) {
        struct link *link = new_link(stranger);
        if (verifies) SSL_set_verify(link->client, SSL_VERIFY_PEER, NULL);
        run(link, client, -1);
        CHECK(link->sent == KEYFADE_ERROR_OTHER);
        free_link(link);
        expect_delivery(link = new_link(servers), client, 10, false);
        free_link(link);
        refresh(servers, client);
        expect_delivery(link = new_link(servers), client, 10, true);
        free_link(link);
    }
    SSL_CTX_free(stranger);
}

static void a_flight_never_stands_in_for_a_client_certificate(SSL_CTX *servers,
                                                              keyfade_client *client) {
    struct link *link = record_flight(new_link(servers), client);
    SSL_set_verify(link->server, SSL_VERIFY_PEER, NULL);
    CHECK(SSL_set_session_id_context(link->server, (const unsigned char *)"id", 2));
    FAILS(accept_recording(link->server, link), USAGE, "client's certificate");
    FAILS(keyfade_openssl_read(link->server, link->received, 9, &link->received_len), USAGE,
          "failed");
    free_link(link);
    refresh(servers, client);
}

static void early_data_under_a_session_ticket_is_rejected(SSL_CTX *servers,
                                                          keyfade_client *client) {
    struct link *first = new_link(servers), *second = new_link(servers);
    CHECK(SSL_set_max_early_data(first->server, 100) &&
          SSL_set_max_early_data(second->server, 100));
    expect_delivery(first, client, 0, false);
    size_t len;
    CHECK(keyfade_openssl_read(first->client, first->received, 1, &len) == KEYFADE_AGAIN);
    CHECK(SSL_SESSION_get_max_early_data(SSL_get_session(first->client)) == 100);

    BIO *wire = BIO_new(BIO_s_mem());
    SSL_set_bio(second->client, BIO_new(BIO_s_mem()), wire);
    CHECK(SSL_set_session(second->client, SSL_get_session(first->client)));
    CHECK(SSL_set_alpn_protos(second->client, (const unsigned char *)"\4echo", 5) == 0);
    CHECK(SSL_set_ciphersuites(second->client, "TLS_AES_128_GCM_SHA256"));
    CHECK(SSL_write_early_data(second->client, "ping", 4, &len));
    second->flight_len = (size_t)BIO_read(wire, second->flight, sizeof second->flight);
    CHECK(accept_recording(second->server, second) == KEYFADE_AGAIN);
    CHECK(SSL_session_reused(second->server));
    CHECK(SSL_get_early_data_status(second->server) == SSL_EARLY_DATA_REJECTED);
    free_link(first);
    free_link(second);
}

static void a_misuse_after_the_flight_has_left_is_not_called_unsent(SSL_CTX *servers,
                                                                    keyfade_client *client) {
    struct link *link = record_flight(new_link(servers), client);
    size_t len;
    FAILS(keyfade_openssl_read(link->client, link->received, 9, &len), USAGE, "not finished");
    FAILS(keyfade_openssl_connect(link->client, client, "ping", 4), DELIVERY_UNKNOWN, "failed");
    free_link(link);
    refresh(servers, client);
}

static int select_first(SSL *ssl, const unsigned char **selected, unsigned char *selected_len,
                        const unsigned char *offered, unsigned len, void *calls) {
    (void)ssl, (void)len;
    *selected = offered + 1, *selected_len = offered[0], ++*(int *)calls;
    return SSL_TLSEXT_ERR_OK;
}

static void the_program_chooses_for_clients_without_a_flight(SSL_CTX *servers,
                                                             keyfade_client *client) {
    int calls = 0;
    OK(keyfade_openssl_set_alpn_select_cb(servers, select_first, &calls));
    for (int early = 0; early < 2; early++) {
        struct link *link = new_link(servers);
        expect_delivery(link, client, early, early);
        CHECK(calls == 1);
        free_link(link);
    }
    OK(keyfade_openssl_set_alpn_select_cb(servers, NULL, NULL));
}

static void every_self_signed_certificate_is_pinned(void) {
    SSL_CTX *servers = new_server(0, NULL, NULL);
    CHECK(SSL_CTX_use_certificate_chain_file(servers, files[2]));
    CHECK(SSL_CTX_use_PrivateKey_file(servers, files[3], SSL_FILETYPE_PEM));
    OK(keyfade_openssl_server(servers, "two", &(keyfade_server_options){.rate = 0.05}));
    keyfade_client *client;
    OK(keyfade_client_open("two/server.pub", &client));
    for (int i = 0; i < 2; i++) {
        struct link *link = new_link(servers);
        CHECK(SSL_set1_sigalgs_list(link->client, i ? "ECDSA+SHA256" : "ed25519"));
        expect_delivery(link, client, 0, false);
        free_link(link);
    }
    keyfade_close(client);
    SSL_CTX_free(servers);
}

static void misuse_is_an_error(SSL_CTX *servers, keyfade_client *client) {
    FAILS(keyfade_openssl_wipe_freed_memory(), USAGE, "in use already");
    FAILS(keyfade_openssl_server(NULL, "unused", NULL), USAGE, "null");
    FAILS(keyfade_openssl_server(clients, "unused", NULL), USAGE, "certificate first");
    FAILS(keyfade_openssl_client(clients), USAGE, "already");
    FAILS(keyfade_openssl_accept(NULL), USAGE, "null");
    FAILS(keyfade_openssl_connect(NULL, client, "x", 1), USAGE, "null");
    keyfade_client *other;
    FAILS(keyfade_client_open("missing", &other), OTHER, "missing");
    FAILS(keyfade_client_open(files[0], &other), DAMAGED, "key");

    SSL_CTX *context = new_server(0, NULL, NULL);
    FAILS(keyfade_openssl_server(context, "state", NULL), OTHER, "another server");
    FAILS(keyfade_openssl_server(context, "unused", &(keyfade_server_options){.alpn = ""}), USAGE,
          "ALPN");
    FAILS(keyfade_openssl_server(context, "unused", &(keyfade_server_options){.rate = -1}), USAGE,
          "");
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    FAILS(keyfade_openssl_server(context, "unused", NULL), USAGE, "cannot be optional");
    FAILS(keyfade_openssl_allow_client(context, "pump-7"), USAGE, "keyfade_openssl_server first");
    FAILS(keyfade_openssl_allow_client(servers, "pump-7"), USAGE, "requires certificates");
    SSL_CTX_free(context);

    struct link *link = new_link(servers);
    FAILS(keyfade_openssl_write(link->client, "x", 1), USAGE, "not started");
    FAILS(keyfade_openssl_accept(link->client), USAGE, "keyfade_openssl_server first");
    FAILS(keyfade_openssl_connect(link->client, NULL, "x", 1), USAGE, "client is null");
    SSL_SESSION *session = SSL_SESSION_new();
    CHECK(SSL_set_session(link->client, session));
    FAILS(keyfade_openssl_connect(link->client, client, "x", 1), USAGE, "session to resume");
    SSL_SESSION_free(session);
    free_link(link);
}

static void the_program_s_settings_cost_no_guarantee(SSL_CTX *servers, keyfade_client *client) {
    struct link *link = new_link(servers);
    SSL *sides[] = {link->client, link->server};
    for (int i = 0; i < 2; i++) {
        CHECK(SSL_set_session_id_context(sides[i], (const unsigned char *)"program", 7));
        SSL_set_options(sides[i], SSL_OP_IGNORE_UNEXPECTED_EOF);
    }
    expect_delivery(link, client, 10, true);
    CHECK(BIO_shutdown_wr(link->client_end) && BIO_shutdown_wr(link->server_end));
    size_t len;
    for (int i = 0; i < 2; i++)
        CHECK(keyfade_openssl_read(sides[i], link->received, 1, &len) == KEYFADE_ERROR_OTHER);
    free_link(link);
}

static void *own_malloc(size_t len, const char *file, int line) {
    (void)file, (void)line;
    return malloc(len);
}

static void the_program_s_allocator_is_left_alone(void) {
    CHECK(CRYPTO_set_mem_functions(own_malloc, NULL, NULL));
    FAILS(keyfade_openssl_wipe_freed_memory(), USAGE, "program's allocator");
    CHECK(CRYPTO_set_mem_functions(CRYPTO_malloc, NULL, NULL));
}

int main(int argc, char **argv) {
    CHECK(argc == 5);
    the_program_s_allocator_is_left_alone();
    files = argv + 1;
    for (size_t i = 0; i < sizeof message; i++) message[i] = (char)(i % 251);
    OK(keyfade_openssl_wipe_freed_memory());
    OK(keyfade_openssl_client(clients = SSL_CTX_new(TLS_client_method())));
    SSL_CTX *servers = new_server(0, "state", "echo");
    keyfade_client *client;
    OK(keyfade_client_open("state/server.pub", &client));

    data_of_any_length_arrives_once(servers, client);
    the_program_s_settings_cost_no_guarantee(servers, client);
    a_flight_alone_gets_a_reply_but_only_once(servers, client);
    a_flight_that_was_taken_elsewhere_is_not_sent_again(servers, client);
    a_wildcard_name_gets_early_data(servers, client);
    a_cleared_flight_goes_again(servers, client);
    a_refused_certificate_stops_early_data(servers, client);
    a_flight_never_stands_in_for_a_client_certificate(servers, client);
    early_data_under_a_session_ticket_is_rejected(servers, client);
    a_misuse_after_the_flight_has_left_is_not_called_unsent(servers, client);
    the_program_chooses_for_clients_without_a_flight(servers, client);
    every_self_signed_certificate_is_pinned();
    misuse_is_an_error(servers, client);
    only_a_trusted_keyfade_server_is_believed(client);
    a_certificate_authority_replaces_the_pins(servers, client);

    keyfade_close(client);
    SSL_CTX_free(servers);
    SSL_CTX_free(clients);
    return 0;
}
