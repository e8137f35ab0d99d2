/*
 * keyfade's client: forward-secret, replay-proof data in the first flight, over TCP or QUIC.
 * cbindgen writes this file; to change it, edit net/src/ and run `make header`.
 *
 * Errors    Every function returns a keyfade_net_status, and keyfade_net_last_error says why it failed.
 * Timeouts  They are in milliseconds, and 0 means none. A handshake has a limit of its own, of 30 s.
 * Handles   Release each with keyfade_net_close. A null, closed or mistyped handle is an error.
 * Pointers  Any other pointer must be null, which is an error unless its length is 0, or valid for
 *           its length. Strings are UTF-8 and end with a zero. Nothing is kept after a call returns.
 * Threads   Any thread may use or close any handle at any time. It needs 1 MiB of stack.
 * Forks     A child may use its parent's clients, but not its connections.
 */

#ifndef KEYFADE_NET_H
#define KEYFADE_NET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What a call came to. Errors up to 6 have the numbers of the command's exit codes.
typedef enum keyfade_net_status {
    KEYFADE_NET_OK = 0,
    // Something on this machine failed, such as reading a file.
    KEYFADE_NET_ERROR_OTHER = 1,
    // A null pointer, a closed handle, or a setting out of range.
    KEYFADE_NET_ERROR_USAGE = 2,
    // A key is damaged.
    KEYFADE_NET_ERROR_DAMAGED = 5,
    // The data may or may not have reached the service. Do not send it again blindly.
    KEYFADE_NET_ERROR_DELIVERY_UNKNOWN = 6,
    // The server is out of reach, is not trusted, or refused this client. No data reached the service.
    KEYFADE_NET_ERROR_NOT_DELIVERED = 7,
    // Only from keyfade_net_recv: nothing arrived in time. The connection can still be used.
    KEYFADE_NET_ERROR_TIMED_OUT = 8,
} keyfade_net_status;

// What became of the first flight's data. In each case it reaches the service once.
typedef enum keyfade_net_early_data {
    KEYFADE_NET_ACCEPTED,
    // The server dropped it, and it was sent again after the handshake.
    KEYFADE_NET_REJECTED,
    // It was sent only after the handshake.
    KEYFADE_NET_NOT_SENT,
} keyfade_net_early_data;

// How a client reaches its server.
typedef enum keyfade_net_transport {
    KEYFADE_NET_TCP,
    KEYFADE_NET_QUIC,
    // QUIC, and TCP where UDP is blocked.
    KEYFADE_NET_QUIC_OR_TCP,
} keyfade_net_transport;

// What a program knows about one server. Keep it: its later flights cost less than its first.
typedef struct keyfade_net_client keyfade_net_client;

// A stream of bytes each way. One thread may send while another receives.
typedef struct keyfade_net_connection keyfade_net_connection;

// The options of `keyfade connect` that have these names. Zero or null means the default.
typedef struct keyfade_net_options {
    // The path of the server's server.pub.
    const char *server_key;
    // A keyfade_net_transport.
    uint32_t transport;
    // The paths of this client's PEM certificate and its key.
    const char *cert;
    const char *cert_key;
    const char *ca;
    const char *crl;
    const char *server_name;
    const char *cache;
    // It gives up post-quantum secrecy.
    bool compact;
    bool idempotent;
    bool no_early_data;
    // Room for later options. Leave it zero.
    uint64_t reserved[8];
} keyfade_net_options;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Makes a client for the server at "host:port", and reads its files. Nothing connects yet.
enum keyfade_net_status keyfade_net_client_open(const char *address,
                                                const struct keyfade_net_options *options,
                                                struct keyfade_net_client **out);

// Reads the client's certificate, key, authorities and revocation lists again.
enum keyfade_net_status keyfade_net_client_reload(const struct keyfade_net_client *client);

// Opens a connection whose first bytes are `first`, of which up to 16,384 travel in the first flight.
// They reach the service at most once. After any error but KEYFADE_NET_ERROR_DELIVERY_UNKNOWN they have
// not, and it is safe to try again.
enum keyfade_net_status keyfade_net_connect(const struct keyfade_net_client *client,
                                            const void *first,
                                            size_t first_len,
                                            uint32_t timeout_ms,
                                            struct keyfade_net_connection **out);

// Says what became of the first flight's data.
enum keyfade_net_status keyfade_net_get_early_data(const struct keyfade_net_connection *connection,
                                                   enum keyfade_net_early_data *out);

// Sends all of the data. After a failure, nothing more can be sent.
enum keyfade_net_status keyfade_net_send(const struct keyfade_net_connection *connection,
                                         const void *data,
                                         size_t len,
                                         uint32_t timeout_ms);

// Receives at least one byte, or none once the service has closed its side. A connection that was cut
// gives an error, never an end.
enum keyfade_net_status keyfade_net_recv(const struct keyfade_net_connection *connection,
                                         void *buffer,
                                         size_t capacity,
                                         uint32_t timeout_ms,
                                         size_t *len);

// Ends the sending side, so that the service reads an end of file. Receiving goes on.
enum keyfade_net_status keyfade_net_shutdown(const struct keyfade_net_connection *connection,
                                             uint32_t timeout_ms);

// The cause of this thread's latest failure, as UTF-8. It is never null, and lasts until the
// thread's next failure.
const char *keyfade_net_last_error(void);

// Closes a client or a connection, without waiting. What was sent on a connection goes on travelling,
// and exit() waits up to 5 s for that; only reading to the end confirms that the service took it.
// A client's connections stay open. Closing null does nothing.
enum keyfade_net_status keyfade_net_close(const void *handle);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KEYFADE_NET_H */
