/*
 * Forward-secret, at-most-once early data for a program that uses OpenSSL 3.0 or later.
 *
 * Compile keyfade_openssl.c with your program, against your own OpenSSL. Its path is
 * `pkg-config --variable=openssl_glue keyfade`.
 *
 * A function that takes an SSL returns KEYFADE_AGAIN when the socket would block or has timed out.
 * Wait as SSL_want_read and SSL_want_write say, and repeat the call with the same arguments. After
 * an error, keyfade_last_error says why, and the connection can only be freed. Threads may share an
 * SSL_CTX and a keyfade_client, but not an SSL.
 */
#ifndef KEYFADE_OPENSSL_H
#define KEYFADE_OPENSSL_H

#include <keyfade.h>
#include <openssl/ssl.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Makes OpenSSL wipe the memory that it frees, which otherwise keeps the early secret of closed
 * connections. It fails unless it comes before any other use of OpenSSL.
 */
keyfade_status keyfade_openssl_wipe_freed_memory(void);

/*
 * Makes a context, which has its certificate, take first flights. It creates or locks the state
 * directory, writes server.pub there, and opens epochs on a thread until the context is freed.
 * `options` may be null.
 *
 * It replaces the context's ClientHello, ALPN, PSK and early-data callbacks.
 *
 * If the context has SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT by now, every client needs a
 * certificate, and no session is resumed. The context's store, verify parameters and verify
 * callback judge each chain. To excuse an error, that callback must also set it to X509_V_OK. A
 * context with optional certificates, or with SSL_CTX_set_cert_verify_callback, is refused.
 */
keyfade_status keyfade_openssl_server(SSL_CTX *context, const char *state_directory,
                                      const keyfade_server_options *options);

/*
 * Lets in only clients with this name, or another that is given in this way. Letter case makes no
 * difference, and a leading "*." stands for one label. Until the first call, any name will do.
 */
keyfade_status keyfade_openssl_allow_client(SSL_CTX *context, const char *name);

/* Replaces SSL_CTX_set_alpn_select_cb. It is asked about clients that bring no flight. */
keyfade_status keyfade_openssl_set_alpn_select_cb(SSL_CTX *context,
                                                  SSL_CTX_alpn_select_cb_func callback,
                                                  void *argument);

/*
 * Replaces SSL_accept. It returns as soon as early data has arrived and the client is let in, so
 * that the reply can leave at once. KEYFADE_END means that the client only asked for the key, and
 * has it. A refused client is told why, and this fails once that client has closed its side.
 */
keyfade_status keyfade_openssl_accept(SSL *ssl);

/*
 * The name of a client that was let in by its certificate, or else null. It is the common name, or
 * without one the first DNS name: 1 to 255 bytes of UTF-8, with no control characters. It lasts as
 * long as the connection.
 */
const char *keyfade_openssl_peer_name(const SSL *ssl);

/* Replaces SSL_get0_peer_certificate on a server, where it is null just when the name is. */
X509 *keyfade_openssl_peer_certificate(const SSL *ssl);

/*
 * Replaces SSL_read_ex. KEYFADE_END means that the peer has closed its side in good order. A server
 * must read through this alone, and until KEYFADE_AGAIN before it polls: SSL_read and SSL_pending
 * miss the early data that is held here.
 */
keyfade_status keyfade_openssl_read(SSL *ssl, void *buffer, size_t capacity, size_t *len);

/* Replaces SSL_write_ex, and writes everything. */
keyfade_status keyfade_openssl_write(SSL *ssl, const void *data, size_t len);

/* Replaces the first SSL_shutdown: it closes this side, and the peer may go on writing. */
keyfade_status keyfade_openssl_shutdown(SSL *ssl);

/* Prepares a client's context, and tests that this OpenSSL handles external PSKs safely. */
keyfade_status keyfade_openssl_client(SSL_CTX *context);

/*
 * Replaces SSL_connect and the first write. Up to 16,384 bytes of `data` go in the first flight,
 * and go again after the handshake only with the server's clearance. SSL_get_early_data_status
 * tells which. Afterwards OpenSSL's own functions serve as well as those above.
 *
 * KEYFADE_ERROR_DELIVERY_UNKNOWN means that the data may have arrived, so sending it again could
 * deliver it twice. So does giving up after KEYFADE_AGAIN. After any other error it was not
 * delivered. A server's refusal of this client is KEYFADE_ERROR_OTHER.
 *
 * A connection that has a certificate, its chain and its key proves them to the server. The proof
 * takes 1,024 to 8,192 of the flight's bytes. Without accepted early data, this function then waits
 * one more round trip for the server's decision, though up to 1 MiB of data leaves at once.
 *
 * With SSL_VERIFY_PEER, your settings judge a certificate, for the name in server.pub unless you
 * have set one. Without it, the pins in server.pub do, and there must be some. Pins
 * also replace the callback of SSL_set_cert_cb on a connection that has a certificate.
 */
keyfade_status keyfade_openssl_connect(SSL *ssl, keyfade_client *client, const void *data,
                                       size_t len);

/* Spends a new connection on fetching the server's key and time. See keyfade_client_wants_refresh.
 */
keyfade_status keyfade_openssl_refresh(SSL *ssl, keyfade_client *client);

#ifdef __cplusplus
}
#endif

#endif
