/*
 * Client certificates, between both halves of the OpenSSL glue.
 *
 *     identity FLEET CERTIFICATE CERTIFICATE-KEY OTHER-CERTIFICATE OTHER-KEY
 *
 * FLEET is the directory that authorities.py fills. The other files are as for glue.c.
 */
#include "link.h"

#define REQUIRED (SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT)

/* The ways in which a client can come. */
enum path { FLIGHT, CLEARED, RETRIED, NO_FLIGHT, REFRESH, PATHS };

static const struct {
    const char *name, *cause;
} refused[] = {
    {NULL, "none was presented"},
    {"foreign", "does not lead to an authority"},
    {"expired", "has expired"},
    {"revoked", "is revoked"},
    {"web", "not for client authentication"},
    {"outsider", "name is not allowed"},
};
enum { REFUSED = sizeof refused / sizeof *refused };

static char **files;
static const char *fleet;

static const char *in_fleet(const char *name, const char *ending) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s.%s", fleet, name, ending);
    return path;
}

static SSL_CTX *new_context(int certificate, int verify_mode) {
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    CHECK(SSL_CTX_use_certificate_chain_file(context, files[2 * certificate]));
    CHECK(SSL_CTX_use_PrivateKey_file(context, files[2 * certificate + 1], SSL_FILETYPE_PEM));
    CHECK(SSL_CTX_load_verify_file(context, in_fleet("root", "crt")));
    CHECK(SSL_CTX_load_verify_file(context, in_fleet("lists", "crl")));
    CHECK(X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_CRL_CHECK));
    SSL_CTX_set_verify(context, verify_mode, NULL);
    return context;
}

static SSL_CTX *new_server(int verify_mode, const char *directory) {
    SSL_CTX *context = new_context(0, verify_mode);
    /* Under valgrind, the default window would pass before a clearance came. */
    keyfade_server_options options = {.server_name = "localhost",
                                      .alpn = "echo",
                                      .rate = 0.3,
                                      .epoch_seconds = 600,
                                      .clearance_window_seconds = 120};
    OK(keyfade_openssl_server(context, directory, &options));
    return context;
}

static struct link *link_as(SSL_CTX *servers, const char *name, enum path path) {
    struct link *link = new_link(servers);
    CHECK(!name || SSL_use_certificate_chain_file(link->client, in_fleet(name, "pem")));
    CHECK(!name || SSL_use_PrivateKey_file(link->client, in_fleet(name, "pem"), SSL_FILETYPE_PEM));
    /* With ML-KEM, the server's handshake would not fit the pipes while the client writes. */
    CHECK(SSL_set1_groups_list(link->client, "X25519:P-256:P-384"));
    if (path == CLEARED) CHECK(SSL_set_tlsext_host_name(link->client, "elsewhere.test"));
    /* After HelloRetryRequest the PSK is accepted, but not its early data. */
    CHECK(SSL_set1_groups_list(link->server, path == RETRIED ? "P-384" : "X25519:P-256"));
    return link;
}

static long length_for(enum path path) {
    return path == REFRESH ? -1 : path == NO_FLIGHT ? 0 : (long)sizeof message;
}

static void expect_entry(struct link *link, keyfade_client *client, enum path path) {
    if (path == REFRESH) {
        run(link, client, -1);
        CHECK(link->sent == KEYFADE_OK && link->served == KEYFADE_END);
        return;
    }
    expect_delivery(link, client, length_for(path), path == FLIGHT);
    CHECK(SSL_session_reused(link->server) == (path == FLIGHT || path == RETRIED));
    /* OpenSSL's own function gives the reply, with no receipt before it. */
    char reply[16];
    OK(keyfade_openssl_write(link->server, "pong", 4));
    carry(link->server_end, link->client_end);
    CHECK(SSL_read(link->client, reply, sizeof reply) == 4 && !memcmp(reply, "pong", 4));
}

static void expect_refusal(struct link *link, keyfade_client *client, enum path path,
                           const char *cause) {
    run(link, client, length_for(path));
    CHECK(link->sent == KEYFADE_ERROR_OTHER && strstr(link->client_error, cause));
    CHECK(link->served == KEYFADE_ERROR_OTHER && strstr(link->server_error, cause));
    CHECK(!keyfade_openssl_peer_name(link->server));
    CHECK(!keyfade_openssl_peer_certificate(link->server));
    FAILS(keyfade_openssl_read(link->server, link->received, 9, &link->received_len), USAGE,
          "failed");
    CHECK(SSL_read(link->server, link->received, 9) <= 0);
    free_link(link);
}

static void every_kind_of_key_gets_in_on_every_path(SSL_CTX *servers, keyfade_client *client) {
    const char *names[][2] = {{"ed25519", "ed25519.fleet"},
                              {"p256", "p256.fleet"},
                              {"rsa", "rsa.fleet"},
                              {"unnamed", "other-name.fleet"}};
    for (int i = 0; i < 4; i++)
        for (enum path path = 0; path < PATHS; path++) {
            struct link *link = link_as(servers, names[i][0], path);
            if (i % 2) SSL_set_mode(link->client, SSL_MODE_ENABLE_PARTIAL_WRITE);
            expect_entry(link, client, path);
            CHECK(!strcmp(keyfade_openssl_peer_name(link->server), names[i][1]));
            CHECK(!X509_cmp(keyfade_openssl_peer_certificate(link->server),
                            SSL_get_certificate(link->client)));
            free_link(link);
        }
}

static void a_refused_client_delivers_nothing_on_any_path(SSL_CTX *servers,
                                                          keyfade_client *client) {
    for (int i = 0; i < REFUSED; i++)
        for (enum path path = 0; path < PATHS; path++)
            expect_refusal(link_as(servers, refused[i].name, path), client, path, refused[i].cause);
}

static void long_data_waits_for_the_receipt(SSL_CTX *servers, keyfade_client *client) {
    /* It is longer than what a server reads from a client that it has refused. */
    enum { LEN = 5 << 20 };
    char *data = calloc(1, LEN);
    for (int is_refused = 0; is_refused < 2; is_refused++) {
        struct link *link = link_as(servers, is_refused ? "expired" : "p256", CLEARED);
        size_t total = 0;
        for (int turn = 0; turn < 2 * LEN / PIPE_LEN; turn++) {
            if (link->sent == KEYFADE_AGAIN)
                link->sent = keyfade_openssl_connect(link->client, client, data, LEN);
            carry(link->client_end, link->server_end);
            serve(link);
            carry(link->server_end, link->client_end);
            total += link->received_len, link->received_len = 0;
        }
        CHECK(link->sent == (is_refused ? KEYFADE_ERROR_OTHER : KEYFADE_OK));
        CHECK(total == (is_refused ? 0 : LEN));
        free_link(link);
    }
    free(data);
}

/* Records a flight with "ping" from a client that has a certificate. */
static struct link *record_proof(SSL_CTX *servers, keyfade_client *client) {
    return record_flight(link_as(servers, "p256", FLIGHT), client);
}

static void free_and_refresh(struct link *link, SSL_CTX *servers, keyfade_client *client) {
    free_link(link);
    expect_entry(link = link_as(servers, "p256", REFRESH), client, REFRESH);
    free_link(link);
}

static void a_flight_alone_names_its_sender(SSL_CTX *servers, keyfade_client *client) {
    struct link *link = record_proof(servers, client);
    OK(accept_recording(link->server, link));
    CHECK(!strcmp(keyfade_openssl_peer_name(link->server), "p256.fleet"));
    OK(keyfade_openssl_read(link->server, link->received, 100, &link->received_len));
    CHECK(link->received_len == 4 && !memcmp(link->received, "ping", 4));
    OK(keyfade_openssl_write(link->server, "pong", 4));
    free_and_refresh(link, servers, client);
}

static void nothing_is_read_before_the_proof_is_whole(SSL_CTX *servers, keyfade_client *client) {
    struct link *link = record_proof(servers, client);
    link->flight_len--;
    CHECK(accept_recording(link->server, link) == KEYFADE_AGAIN);
    FAILS(keyfade_openssl_read(link->server, link->received, 9, &link->received_len), USAGE,
          "not finished");
    free_and_refresh(link, servers, client);
}

static void early_data_past_the_signed_bytes_is_not_delivered(SSL_CTX *servers,
                                                              keyfade_client *client) {
    /* The flight is still blocked in the small pipe, so a record can be added to it. */
    struct link *link = link_as(servers, "p256", FLIGHT);
    CHECK(keyfade_openssl_connect(link->client, client, "ping", 4) == KEYFADE_AGAIN);
    size_t len;
    for (int records = 0, turn = 0; turn < 50; turn++) {
        /* The first call only finishes the blocked write. */
        if (records < 2) records += SSL_write_early_data(link->client, "more", 4, &len);
        carry(link->client_end, link->server_end);
        serve(link);
        carry(link->server_end, link->client_end);
    }
    CHECK(link->received_len == 4 && !memcmp(link->received, "ping", 4));
    FAILS(keyfade_openssl_write(link->server, "pong", 4), USAGE, "has failed");
    free_and_refresh(link, servers, client);
}

static void a_proof_for_another_connection_is_refused(SSL_CTX *servers, keyfade_client *client) {
    /* The client signs a server name that is not the one in its hello. */
    struct link *link = link_as(servers, "p256", NO_FLIGHT);
    CHECK(keyfade_openssl_connect(link->client, client, message, 0) == KEYFADE_AGAIN);
    CHECK(SSL_set_tlsext_host_name(link->client, "elsewhere.test"));
    expect_refusal(link, client, NO_FLIGHT, "signature is not for this connection");
}

static int calls;

static int refuse_all(int is_verified, X509_STORE_CTX *check) {
    (void)is_verified;
    calls += X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx()) != NULL;
    return 0;
}

static int go_on(int is_verified, X509_STORE_CTX *check) {
    (void)is_verified, (void)check;
    return 1;
}

static int excuse_all(int is_verified, X509_STORE_CTX *check) {
    X509_STORE_CTX_set_error(check, X509_V_OK);
    return go_on(is_verified, check);
}

static int own_chain_check(X509_STORE_CTX *check, void *unused) {
    (void)unused;
    return X509_verify_cert(check);
}

static void the_programs_own_checks_are_never_skipped(SSL_CTX *servers, keyfade_client *client) {
    struct link *link = link_as(servers, "p256", FLIGHT);
    SSL_set_verify(link->server, REQUIRED, refuse_all);
    expect_refusal(link, client, FLIGHT, "does not lead");
    CHECK(calls == 1);

    link = link_as(servers, "expired", FLIGHT);
    SSL_set_verify(link->server, REQUIRED, go_on);
    expect_refusal(link, client, FLIGHT, "has expired");

    link = link_as(servers, "expired", FLIGHT);
    SSL_set_verify(link->server, REQUIRED, excuse_all);
    expect_entry(link, client, FLIGHT);
    free_link(link);

    link = link_as(servers, "p256", FLIGHT);
    CHECK(SSL_set0_verify_cert_store(link->server, X509_STORE_new()));
    expect_refusal(link, client, FLIGHT, "does not lead");

    SSL_CTX_set_cert_verify_callback(servers, own_chain_check, NULL);
    link = record_proof(servers, client);
    FAILS(accept_recording(link->server, link), USAGE, "cert_verify_callback");
    FAILS(keyfade_openssl_server(servers, "unused", NULL), USAGE, "cert_verify_callback");
    SSL_CTX_set_cert_verify_callback(servers, NULL, NULL);
    free_and_refresh(link, servers, client);
}

/* Runs a client that knows nothing of keyfade, and sends "ping" if its handshake ends. */
static void run_stock(struct link *link) {
    for (int turn = 0; turn < 50; turn++) {
        if (link->sent && SSL_connect(link->client) == 1)
            link->sent = SSL_write(link->client, "ping", 4) == 4 ? KEYFADE_OK : KEYFADE_AGAIN;
        carry(link->client_end, link->server_end);
        serve(link);
        carry(link->server_end, link->client_end);
    }
}

static void stock_clients_get_mutual_tls(SSL_CTX *servers) {
    for (int version = TLS1_2_VERSION; version <= TLS1_3_VERSION; version++)
        for (int i = -1; i < REFUSED; i++) {
            struct link *link = link_as(servers, i < 0 ? "p256" : refused[i].name, NO_FLIGHT);
            CHECK(SSL_set_max_proto_version(link->client, version));
            /* Some programs check the result only after the handshake. */
            if (i % 2 == 0) SSL_set_verify(link->server, REQUIRED, go_on);
            run_stock(link);
            if (i < 0) {
                CHECK(link->received_len == 4 && SSL_read(link->client, link->received, 1) <= 0);
                CHECK(!strcmp(keyfade_openssl_peer_name(link->server), "p256.fleet"));
                struct link *next = link_as(servers, "p256", NO_FLIGHT);
                CHECK(SSL_set_max_proto_version(next->client, version));
                CHECK(SSL_set_session(next->client, SSL_get_session(link->client)));
                run_stock(next);
                CHECK(next->received_len == 4 && !SSL_session_reused(next->server));
                free_link(next);
            } else {
                CHECK(link->served == KEYFADE_ERROR_OTHER && !link->received_len);
            }
            free_link(link);
        }
}

static void a_session_from_elsewhere_does_not_get_in(SSL_CTX *servers) {
    /* Another server of the same program shares its ticket keys, and gives out tickets. */
    SSL_CTX *plain = new_context(0, REQUIRED);
    unsigned char keys[80];
    CHECK(SSL_CTX_get_tlsext_ticket_keys(plain, keys, sizeof keys));
    CHECK(SSL_CTX_set_tlsext_ticket_keys(servers, keys, sizeof keys));
    struct link *first = link_as(plain, "p256", NO_FLIGHT),
                *next = link_as(servers, NULL, NO_FLIGHT);
    CHECK(SSL_set_session_id_context(first->server, keys, 2));
    CHECK(SSL_set_session_id_context(next->server, keys, 2));
    for (int turn = 0; turn < 50; turn++) {
        if (SSL_connect(first->client) == 1) SSL_read(first->client, first->received, 1);
        carry(first->client_end, first->server_end);
        SSL_accept(first->server);
        carry(first->server_end, first->client_end);
    }
    CHECK(SSL_SESSION_has_ticket(SSL_get_session(first->client)));
    CHECK(SSL_set_session(next->client, SSL_get_session(first->client)));
    run_stock(next);
    CHECK(next->served == KEYFADE_ERROR_OTHER && !next->received_len);
    free_link(first);
    free_link(next);
    SSL_CTX_free(plain);
}

static void a_server_without_certificates_strips_proofs(void) {
    SSL_CTX *servers = new_server(SSL_VERIFY_NONE, "open-state");
    keyfade_client *client;
    OK(keyfade_client_open("open-state/server.pub", &client));
    for (enum path path = 0; path < PATHS; path++) {
        struct link *link = link_as(servers, "foreign", path);
        expect_entry(link, client, path);
        CHECK(!keyfade_openssl_peer_name(link->server));
        free_link(link);
    }
    keyfade_close(client);
    SSL_CTX_free(servers);
}

static void only_a_pinned_server_sees_the_certificate(keyfade_client *client) {
    for (int is_pinned = 1; is_pinned >= 0; is_pinned--) {
        SSL_CTX *plain = new_context(!is_pinned, REQUIRED);
        struct link *link = link_as(plain, "p256", NO_FLIGHT);
        for (int turn = 0; turn < 50; turn++) {
            if (link->sent == KEYFADE_AGAIN)
                link->sent = keyfade_openssl_connect(link->client, client, NULL, 0);
            carry(link->client_end, link->server_end);
            SSL_accept(link->server);
            carry(link->server_end, link->client_end);
        }
        if (!is_pinned) FAILS(link->sent, OTHER, "not pinned");
        CHECK((SSL_get0_peer_certificate(link->server) != NULL) == is_pinned);
        free_link(link);
        SSL_CTX_free(plain);
    }
}

static void misuse_is_an_error(SSL_CTX *servers, keyfade_client *client) {
    FAILS(keyfade_openssl_allow_client(servers, NULL), USAGE, "null");
    FAILS(keyfade_openssl_allow_client(servers, "a\nb"), USAGE, "no client can have");
    CHECK(!keyfade_openssl_peer_name(NULL) && !keyfade_openssl_peer_certificate(NULL));
    SSL_CTX *context = new_context(0, REQUIRED | SSL_VERIFY_POST_HANDSHAKE);
    FAILS(keyfade_openssl_server(context, "unused", NULL), USAGE, "cannot be optional");
    SSL_CTX_free(context);

    struct link *link = link_as(servers, "rsa", FLIGHT);
    for (int i = 0; i < 8; i++)
        CHECK(SSL_add1_chain_cert(link->client, SSL_get_certificate(link->client)));
    expect_failure(link, client, KEYFADE_ERROR_USAGE, "8 certificates");
}

int main(int argc, char **argv) {
    CHECK(argc == 6);
    fleet = argv[1], files = argv + 2;
    for (size_t i = 0; i < sizeof message; i++) message[i] = (char)(i % 251);
    OK(keyfade_openssl_client(clients = SSL_CTX_new(TLS_client_method())));
    SSL_CTX *servers = new_server(REQUIRED, "state");
    OK(keyfade_openssl_allow_client(servers, "*.fleet"));
    keyfade_client *client;
    OK(keyfade_client_open("state/server.pub", &client));

    every_kind_of_key_gets_in_on_every_path(servers, client);
    a_refused_client_delivers_nothing_on_any_path(servers, client);
    long_data_waits_for_the_receipt(servers, client);
    a_flight_alone_names_its_sender(servers, client);
    nothing_is_read_before_the_proof_is_whole(servers, client);
    early_data_past_the_signed_bytes_is_not_delivered(servers, client);
    a_proof_for_another_connection_is_refused(servers, client);
    the_programs_own_checks_are_never_skipped(servers, client);
    stock_clients_get_mutual_tls(servers);
    a_session_from_elsewhere_does_not_get_in(servers);
    a_server_without_certificates_strips_proofs();
    misuse_is_an_error(servers, client);
    only_a_pinned_server_sees_the_certificate(client);

    keyfade_close(client);
    SSL_CTX_free(servers);
    SSL_CTX_free(clients);
    return 0;
}
