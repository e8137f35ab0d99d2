/* Sends standard input's first line in the first flight, and prints the reply.
 * Usage: connect HOST:PORT SERVER.PUB */
#include <keyfade_net.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(keyfade_net_status status) {
    if (status == KEYFADE_NET_ERROR_NOT_DELIVERED) fputs("it is safe to try again: ", stderr);
    if (status) fprintf(stderr, "%s\n", keyfade_net_last_error()), exit(status);
}

int main(int argc, char **argv) {
    char text[4096];
    if (argc != 3 || !fgets(text, sizeof text, stdin)) return 2;

    keyfade_net_options options = {.server_key = argv[2], .transport = KEYFADE_NET_QUIC};
    keyfade_net_client *client;
    check(keyfade_net_client_open(argv[1], &options, &client));

    keyfade_net_connection *connection;
    check(keyfade_net_connect(client, text, strlen(text), 10000, &connection));
    check(keyfade_net_shutdown(connection, 10000));
    for (size_t len = 1; len > 0; fwrite(text, 1, len, stdout))
        check(keyfade_net_recv(connection, text, sizeof text, 10000, &len));
    keyfade_net_close(connection), keyfade_net_close(client);
    return 0;
}
