/* The twin of requests.rs. */
#include <keyfade_net.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void check(keyfade_net_status status) {
    if (status) fprintf(stderr, "%s\n", keyfade_net_last_error()), exit(status);
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    keyfade_net_options options = {.server_key = argv[2]};
    if (strcmp(argv[3], "quic") == 0) options.transport = KEYFADE_NET_QUIC;
    keyfade_net_client *client;
    check(keyfade_net_client_open(argv[1], &options, &client));
    for (int left = atoi(argv[4]); left > 0; left--) {
        long long start = now();
        keyfade_net_connection *connection;
        char reply[5];
        size_t len;
        check(keyfade_net_connect(client, "ping\n", 5, 0, &connection));
        check(keyfade_net_recv(connection, reply, sizeof reply, 0, &len));
        if (len != sizeof reply) return 1;
        printf("%lld\n", now() - start);
        check(keyfade_net_close(connection));
    }
    return keyfade_net_close(client);
}
