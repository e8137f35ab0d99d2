/*
 * Sends each message in the first flight of a connection of its own, and prints the replies.
 * The exit codes are those of `keyfade connect`.
 *
 *     client HOST:PORT SERVER.PUB MESSAGE...
 *
 * If CLIENT_PEM names a file with a certificate chain and its key, the client proves who it is.
 */
#include <keyfade_openssl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static keyfade_status exchange(SSL *ssl, keyfade_client *client, const char *message) {
    keyfade_status status = keyfade_openssl_connect(ssl, client, message, strlen(message));
    if (status) return status;
    bool early = SSL_get_early_data_status(ssl) == SSL_EARLY_DATA_ACCEPTED;
    fputs(early ? "early data accepted\n" : "sent after the handshake\n", stderr);

    char buffer[4096];
    size_t len = 0;
    for (status = keyfade_openssl_shutdown(ssl); !status; fwrite(buffer, 1, len, stdout))
        status = keyfade_openssl_read(ssl, buffer, sizeof buffer, &len);
    return status == KEYFADE_END ? KEYFADE_OK : KEYFADE_ERROR_DELIVERY_UNKNOWN;
}

/* Without a message, the connection refreshes the key. */
static keyfade_status dial(SSL_CTX *context, const char *address, keyfade_client *client,
                           const char *message) {
    /* Connected first, so that a server which is down leaves no doubt about the data. */
    BIO *socket = BIO_new_connect(address);
    SSL *ssl = SSL_new(context);
    keyfade_status status = KEYFADE_ERROR_OTHER;
    if (ssl && socket && BIO_set_conn_mode(socket, BIO_SOCK_NODELAY) &&
        BIO_do_connect(socket) > 0) {
        SSL_set_bio(ssl, socket, socket);
        status = message ? exchange(ssl, client, message) : keyfade_openssl_refresh(ssl, client);
        if (status) fprintf(stderr, "%s\n", keyfade_last_error());
    } else {
        fprintf(stderr, "cannot connect to %s\n", address);
        BIO_free(socket);
    }
    SSL_free(ssl);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 4) return fputs("usage: client HOST:PORT SERVER.PUB MESSAGE...\n", stderr), 2;
    signal(SIGPIPE, SIG_IGN);
    keyfade_status status = keyfade_openssl_wipe_freed_memory();

    /* For a server whose certificate is from a CA, add SSL_CTX_set_verify and the CA. */
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    const char *pem = getenv("CLIENT_PEM");
    if (pem && (!context || !SSL_CTX_use_certificate_chain_file(context, pem) ||
                !SSL_CTX_use_PrivateKey_file(context, pem, SSL_FILETYPE_PEM)))
        return SSL_CTX_free(context), fputs("cannot load the certificate and its key\n", stderr), 1;

    keyfade_client *client = NULL;
    if (!status) status = keyfade_openssl_client(context);
    if (!status) status = keyfade_client_open(argv[2], &client);
    if (status) fprintf(stderr, "%s\n", keyfade_last_error());

    for (int i = 3; i < argc && !status; i++) {
        bool due;
        if (!keyfade_client_wants_refresh(client, &due) && due)
            dial(context, argv[1], client, NULL);
        status = dial(context, argv[1], client, argv[i]);
    }
    keyfade_close(client);
    SSL_CTX_free(context);
    return status;
}
