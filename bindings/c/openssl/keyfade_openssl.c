/* Carries bytes between OpenSSL and libkeyfade, which decides about every flight and client. */
#include <keyfade_openssl.h>
#include <malloc.h>
#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/rsa.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#if OPENSSL_VERSION_MAJOR < 3
#error "keyfade needs OpenSSL 3.0 or later"
#endif

#define TRY(call)                                  \
    do {                                           \
        keyfade_status status_ = (call);           \
        if (status_ != KEYFADE_OK) return status_; \
    } while (0)

/* A PSK is bound to one hash, and OpenSSL silently ignores a PSK of another. */
#define SUITE "TLS_AES_128_GCM_SHA256"
#define SUITE_ID ((const unsigned char *)"\x13\x01")
#define MAX_FLIGHT_LEN (1 << 17)
#define MAX_PINS 8
/* That of RSA with 8,192 bits. */
#define MAX_SIGNATURE_LEN 1024
/* How much a refused client may still send. */
#define MAX_DISCARDED (4 << 20)
/* Past the limit above, a refusing server would reset the connection and its refusal be lost. */
#define MAX_BEFORE_RECEIPT (1 << 20)
#define REQUIRE_CERTIFICATE (SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT)
/* After HelloRetryRequest, OpenSSL 3.0 fails on a full record of the early data that it skips. */
#define EARLY_RECORD_LEN 16000
#define REFRESH_ALPN "keyfade-key/1"
#define EXTENSION_CONTEXT \
    (SSL_EXT_CLIENT_HELLO | SSL_EXT_TLS1_3_ENCRYPTED_EXTENSIONS | SSL_EXT_TLS1_3_ONLY)

/* One translation unit, so that nothing else is exported. A part uses only those above it. */
#include "parts/state.c"
#include "parts/flight.c"
#include "parts/stream.c"
#include "parts/proof.c"
#include "parts/verify.c"
#include "parts/access.c"
#include "parts/server.c"
#include "parts/priming.c"
#include "parts/identity.c"
#include "parts/client.c"
#include "parts/wiping.c"
