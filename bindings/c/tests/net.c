/* The client library, in a program that also has libkeyfade and its own OpenSSL.
 * Usage: net ADDRESS SERVER.PUB ANOTHER-SERVER.PUB DEAD-ADDRESS */
#include <keyfade.h>
#include <keyfade_net.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(call, status, words)                                                          \
    do {                                                                                     \
        int got = (call);                                                                    \
        if (got != (status) || (got && !strstr(keyfade_net_last_error(), words))) {          \
            fprintf(stderr, "line %d: %d, %s\n", __LINE__, got, keyfade_net_last_error());   \
            exit(1);                                                                         \
        }                                                                                    \
    } while (0)
#define OK(call) EXPECT(call, KEYFADE_NET_OK, "")

static keyfade_net_client *open_client(const char *address, const char *key, uint32_t transport) {
    keyfade_net_options options = {.server_key = key, .transport = transport};
    keyfade_net_client *client;
    OK(keyfade_net_client_open(address, &options, &client));
    return client;
}

static void exchange(keyfade_net_client *client) {
    keyfade_net_connection *connection;
    keyfade_net_early_data outcome;
    char reply[32] = {0};
    size_t len, total = 0;
    OK(keyfade_net_connect(client, "first", 5, 0, &connection));
    OK(keyfade_net_close(client));
    OK(keyfade_net_get_early_data(connection, &outcome));
    OK(outcome != KEYFADE_NET_ACCEPTED);
    OK(keyfade_net_recv(connection, reply, 5, 0, &total));
    EXPECT(keyfade_net_recv(connection, reply, 1, 10, &len), KEYFADE_NET_ERROR_TIMED_OUT, "time");
    EXPECT(keyfade_net_recv(connection, NULL, 1, 0, &len), KEYFADE_NET_ERROR_USAGE, "null");
    EXPECT(keyfade_net_send(connection, NULL, 1, 0), KEYFADE_NET_ERROR_USAGE, "null");
    OK(keyfade_close(connection) != KEYFADE_ERROR_USAGE);

    OK(keyfade_net_send(connection, " more", 5, 0));
    OK(keyfade_net_shutdown(connection, 0));
    do OK(keyfade_net_recv(connection, reply + total, sizeof reply - 1 - total, 0, &len));
    while (total += len, len > 0);
    OK(strcmp(reply, "first more"));
    OK(keyfade_net_close(connection));
    EXPECT(keyfade_net_send(connection, "x", 1, 0), KEYFADE_NET_ERROR_USAGE, "closed");
    EXPECT(keyfade_net_close(connection), KEYFADE_NET_ERROR_USAGE, "closed");
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    SSL_CTX *own = SSL_CTX_new(TLS_method());
    exchange(open_client(argv[1], argv[2], KEYFADE_NET_TCP));
    exchange(open_client(argv[1], argv[2], KEYFADE_NET_QUIC));
    SSL_CTX_free(own);

    keyfade_net_connection *connection;
    keyfade_net_client *dead = open_client(argv[4], argv[2], KEYFADE_NET_TCP), *unmade;
    EXPECT(keyfade_net_connect(dead, "x", 1, 0, &connection), KEYFADE_NET_ERROR_NOT_DELIVERED, "refused");
    OK(connection != NULL);
    keyfade_net_client *stranger = open_client(argv[1], argv[3], KEYFADE_NET_TCP);
    EXPECT(keyfade_net_connect(stranger, "x", 1, 0, &connection), KEYFADE_NET_ERROR_DELIVERY_UNKNOWN, "key");
    EXPECT(keyfade_net_send((void *)dead, "x", 1, 0), KEYFADE_NET_ERROR_USAGE, "other kind");
    EXPECT(keyfade_net_client_open(NULL, NULL, &unmade), KEYFADE_NET_ERROR_USAGE, "null");
    keyfade_net_options wrong = {.transport = 9};
    EXPECT(keyfade_net_client_open(argv[1], &wrong, &unmade), KEYFADE_NET_ERROR_USAGE, "transport");
    wrong = (keyfade_net_options){.server_key = "/dev/null"};
    EXPECT(keyfade_net_client_open(argv[1], &wrong, &unmade), KEYFADE_NET_ERROR_DAMAGED, "server.pub");
    return 0;
}
