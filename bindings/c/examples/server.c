/*
 * An echo server on loopback that takes data from first flights, one connection at a time.
 *
 *     server PORT STATE-DIRECTORY CERTIFICATE CERTIFICATE-KEY [CLIENT-CA [NAME]...]
 *
 * With CLIENT-CA, every client needs a certificate from an authority in that file, and for one of
 * the names if any are given.
 */
#include <arpa/inet.h>
#include <keyfade_openssl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

static int listener = -1;

static keyfade_status echo(SSL *ssl) {
    char buffer[4096];
    size_t len;
    keyfade_status status = keyfade_openssl_accept(ssl);
    if (status == KEYFADE_END) return KEYFADE_OK; /* The client only wanted the key. */
    const char *name = keyfade_openssl_peer_name(ssl);
    if (name) fprintf(stderr, "serving %s\n", name);
    while (status == KEYFADE_OK) {
        status = keyfade_openssl_read(ssl, buffer, sizeof buffer, &len);
        if (status == KEYFADE_OK) status = keyfade_openssl_write(ssl, buffer, len);
    }
    return status == KEYFADE_END ? keyfade_openssl_shutdown(ssl) : status;
}

static void serve(SSL_CTX *context, int peer) {
    /* Nagle's algorithm would hold the early reply back for a round trip. */
    setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){30, 0}, sizeof(struct timeval));
    SSL *ssl = SSL_new(context);
    keyfade_status status = ssl && SSL_set_fd(ssl, peer) ? echo(ssl) : KEYFADE_OK;
    if (status)
        fprintf(stderr, "%s\n", status == KEYFADE_AGAIN ? "timed out" : keyfade_last_error());
    SSL_free(ssl);
    close(peer);
}

static int listen_on(int port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t len = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, len) || listen(listener, 16) ||
        getsockname(listener, (struct sockaddr *)&address, &len))
        return perror("cannot listen"), 1;
    fprintf(stderr, "listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
    return 0;
}

static void stop(int signal_number) {
    (void)signal_number;
    shutdown(listener, SHUT_RDWR);
}

static int run(SSL_CTX *context, int argc, char **argv) {
    if (!context || !SSL_CTX_use_certificate_chain_file(context, argv[3]) ||
        !SSL_CTX_use_PrivateKey_file(context, argv[4], SSL_FILETYPE_PEM))
        return fputs("cannot load the certificate and its key\n", stderr), 1;

    if (argc > 5) {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
        if (!SSL_CTX_load_verify_file(context, argv[5]))
            return fputs("cannot load the clients' authorities\n", stderr), 1;
    }

    keyfade_server_options options = {.server_name = "localhost", .rate = 1};
    keyfade_status status = keyfade_openssl_server(context, argv[2], &options);
    for (int i = 6; i < argc && !status; i++)
        status = keyfade_openssl_allow_client(context, argv[i]);
    if (status) return fprintf(stderr, "%s\n", keyfade_last_error()), status;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, stop);
    if (listen_on(atoi(argv[1]))) return 1;
    for (int peer; (peer = accept(listener, NULL, NULL)) >= 0;) serve(context, peer);
    return close(listener);
}

int main(int argc, char **argv) {
    if (argc < 5)
        return fputs("usage: server PORT STATE CERTIFICATE KEY [CLIENT-CA [NAME]...]\n", stderr), 2;
    if (keyfade_openssl_wipe_freed_memory())
        return fprintf(stderr, "%s\n", keyfade_last_error()), 1;
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    int exit_code = run(context, argc, argv);
    SSL_CTX_free(context);
    return exit_code;
}
