/* Carries bytes between OpenSSL and libkeyfade, which makes every decision about a flight. */
#include <keyfade_openssl.h>
#include <malloc.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
/* After HelloRetryRequest, OpenSSL 3.0 fails on a full record of the early data that it skips. */
#define EARLY_RECORD_LEN 16000
#define REFRESH_ALPN "keyfade-key/1"
#define EXTENSION_CONTEXT \
    (SSL_EXT_CLIENT_HELLO | SSL_EXT_TLS1_3_ENCRYPTED_EXTENSIONS | SSL_EXT_TLS1_3_ONLY)

/* One translation unit, so that nothing else is exported. A part uses only those above it. */
#include "parts/state.c"
#include "parts/flight.c"
#include "parts/stream.c"
#include "parts/server.c"
#include "parts/priming.c"
#include "parts/client.c"
#include "parts/wiping.c"
