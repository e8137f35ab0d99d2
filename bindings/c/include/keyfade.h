/*
 * keyfade: public-key encryption where you decide who can decrypt, and until when.
 * cbindgen writes this file; to change it, edit src/ and run `make header`.
 *
 * Errors    A function that can fail returns a keyfade_status, and keyfade_last_error says why.
 *           After a failure, a handle or bytes that it was to give are null. No panic reaches C.
 * Handles   Release each with keyfade_close. A null, closed or mistyped handle is an error.
 * Pointers  Any other pointer must be null, which is an error unless its length is 0, or valid for
 *           its length. Strings are UTF-8 and end with a zero. Nothing is kept after a call returns.
 * Threads   Any thread may use or close any handle at any time. It needs 1 MiB of stack.
 * Forks     A key that forgets works only in the process that made or loaded it.
 */

#ifndef KEYFADE_H
#define KEYFADE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The length of every shared secret.
#define KEYFADE_SECRET_LEN 32

// The TLS extension that carries a client's options, and a server's promise of a receipt.
#define KEYFADE_TLS_OPTIONS_EXTENSION 65388

// The length of a server's receipt.
#define KEYFADE_TLS_RECEIPT_LEN 6

// The TLS extension that carries clearance. Every name with "tls" is for keyfade_openssl.c.
#define KEYFADE_TLS_EXTENSION 65387

// The most data in a first flight.
#define KEYFADE_TLS_MAX_EARLY_DATA 16384

// The longest answer to a refresh.
#define KEYFADE_TLS_MAX_REFRESH_LEN 1048576

// What a call came to. Errors are positive, and have the numbers of the command's exit codes.
typedef enum keyfade_status {
    // Only from keyfade_openssl.h: there is nothing more to read.
    KEYFADE_END = -2,
    // Only from keyfade_openssl.h: wait for the socket, and repeat the call.
    KEYFADE_AGAIN = -1,
    KEYFADE_OK = 0,
    // Anything else: memory, disk, network, configuration.
    KEYFADE_ERROR_OTHER = 1,
    // A null pointer, a wrong length, a closed handle, or a parameter out of range.
    KEYFADE_ERROR_USAGE = 2,
    // The ciphertext is not for this key.
    KEYFADE_ERROR_NOT_FOR_KEY = 3,
    // The key has forgotten it: punctured or expired, and the message says which.
    KEYFADE_ERROR_FORGOTTEN = 4,
    // Damaged, forged, or past a stated limit.
    KEYFADE_ERROR_DAMAGED = 5,
    // Only from keyfade_openssl.h: the data may or may not have been delivered.
    KEYFADE_ERROR_DELIVERY_UNKNOWN = 6,
} keyfade_status;

// What the TLS library made of a client's certificate.
typedef enum keyfade_tls_finding {
    KEYFADE_TLS_NO_CERTIFICATE,
    KEYFADE_TLS_UNREADABLE,
    KEYFADE_TLS_BAD_CHAIN,
    KEYFADE_TLS_UNSUPPORTED_KEY,
    KEYFADE_TLS_BAD_SIGNATURE,
    KEYFADE_TLS_VERIFIED,
} keyfade_tls_finding;

// Why a client connects.
typedef enum keyfade_tls_purpose {
    // To send early data, if the key allows it now.
    KEYFADE_TLS_FLIGHT,
    KEYFADE_TLS_HANDSHAKE,
    KEYFADE_TLS_REFRESH,
} keyfade_tls_purpose;

// One epoch's slots, which open each of its ciphertexts once.
typedef struct keyfade_bfe_epoch keyfade_bfe_epoch;

// A Bloom filter KEM's public key.
typedef struct keyfade_bfe_public_key keyfade_bfe_public_key;

// A Bloom filter KEM's secret key: the epochs that are still ahead.
typedef struct keyfade_bfe_secret_key keyfade_bfe_secret_key;

// A set of members, by number or by name.
typedef struct keyfade_broadcast_audience keyfade_broadcast_audience;

// A group's secret, which can decrypt everything.
typedef struct keyfade_broadcast_master_key keyfade_broadcast_master_key;

// A group's public key, which recipients need too.
typedef struct keyfade_broadcast_public_key keyfade_broadcast_public_key;

// The key of one member of a group.
typedef struct keyfade_broadcast_user_key keyfade_broadcast_user_key;

// What a program knows about one server: its key, its clock, and how its last flights went.
typedef struct keyfade_client keyfade_client;

// An authority's secret, which can decrypt for every identity.
typedef struct keyfade_ibe_master_key keyfade_ibe_master_key;

// An authority's public key.
typedef struct keyfade_ibe_public_key keyfade_ibe_public_key;

// The key of one identity for one period.
typedef struct keyfade_ibe_user_key keyfade_ibe_user_key;

// A Green-Miers public key.
typedef struct keyfade_pfse_public_key keyfade_pfse_public_key;

// A Green-Miers secret key, which can forget a ciphertext, a tag or a span of intervals.
typedef struct keyfade_pfse_secret_key keyfade_pfse_secret_key;

// A client whose hello a server has read, and which it has yet to let in.
typedef struct keyfade_tls_applicant keyfade_tls_applicant;

// One handshake of a client's. Closed with its flight in doubt, it stops early data until a refresh.
typedef struct keyfade_tls_attempt keyfade_tls_attempt;

// A state directory, and the thread that opens its epochs.
typedef struct keyfade_tls_server keyfade_tls_server;

// Bytes that the library allocated. Release them with keyfade_bytes_free.
typedef struct keyfade_bytes {
    uint8_t *data;
    size_t len;
} keyfade_bytes;

// Bytes that are only lent.
typedef struct keyfade_tls_slice {
    const uint8_t *data;
    size_t len;
} keyfade_tls_slice;

// The options of `keyfade serve` that have these names. Zero or null means the default.
typedef struct keyfade_server_options {
    // The name that clients verify. Flights for any other are turned down.
    const char *server_name;
    const char *alpn;
    const char *scheme;
    // Connections a second.
    double rate;
    uint64_t epoch_seconds;
    uint64_t clearance_window_seconds;
    bool new_key;
    bool trust_clock;
    // Room for later options. Leave it zero.
    uint64_t reserved[8];
} keyfade_server_options;

// The hash of a certificate's SubjectPublicKeyInfo, in DER.
typedef struct keyfade_tls_pin {
    uint8_t sha256[32];
} keyfade_tls_pin;

// Finds an extension's body in a ClientHello, and returns whether it is there.
typedef bool (*keyfade_tls_find_extension)(void *hello,
                                           uint16_t kind,
                                           const uint8_t **body,
                                           size_t *len);

// What one handshake is to use. Whatever does not apply is empty.
typedef struct keyfade_tls_flight {
    // The external PSK's identity, if there is a flight.
    struct keyfade_bytes identity;
    // The PSK. A server has it only if the flight is accepted.
    struct keyfade_bytes secret;
    struct keyfade_bytes alpn;
    struct keyfade_bytes server_name;
    // The body of this side's clearance extension.
    struct keyfade_bytes extension;
    // What a server sends in its place if TLS has not accepted the early data.
    struct keyfade_bytes extension_if_dropped;
} keyfade_tls_flight;

// How a server's handshake is to go on.
typedef struct keyfade_tls_greeting {
    // The server answers the options extension, and starts its stream with a receipt.
    bool sends_receipt;
    // TLS itself must ask for the client's certificate.
    bool asks_in_handshake;
} keyfade_tls_greeting;

// What ties a client's proof to one connection.
typedef struct keyfade_tls_binding {
    // The proof travels in early data.
    bool is_early;
    // TLS's export for keyfade_tls_proof_label, with an empty context.
    uint8_t exported[32];
    // Only a client gives this. A server's comes from the hello.
    struct keyfade_tls_slice server_name;
    struct keyfade_tls_slice alpn;
} keyfade_tls_binding;

// What a client's proof claims: that the first of these DER certificates has signed the message.
typedef struct keyfade_tls_claim {
    const struct keyfade_tls_slice *chain;
    size_t chain_len;
    struct keyfade_tls_slice message;
    struct keyfade_tls_slice signature;
} keyfade_tls_claim;

// Checks a claim or, if that is null, the certificate in the handshake. It reports the names with
// keyfade_tls_applicant_add_name, and for a bad chain it gives OpenSSL's X509_V_ERR code.
typedef enum keyfade_tls_finding (*keyfade_tls_verify)(void *connection,
                                                       const struct keyfade_tls_claim *claim,
                                                       int *chain_error);

// A server's decision on a client. Whatever does not apply is empty. Free both kinds of bytes.
typedef struct keyfade_tls_entry {
    // What the server's stream starts with, whether or not the client is refused.
    struct keyfade_bytes receipt;
    // The name of a client that is let in by its certificate, with a final zero.
    struct keyfade_bytes name;
    // How many of the bytes that were read are not for the application.
    size_t proof_len;
} keyfade_tls_entry;

// A client's DER certificates, starting with its own.
typedef struct keyfade_tls_identity {
    const struct keyfade_tls_slice *chain;
    size_t chain_len;
    size_t max_signature_len;
} keyfade_tls_identity;

// What a client's hello needs besides its flight.
typedef struct keyfade_tls_hello {
    // The body of the options extension.
    struct keyfade_bytes options;
    // How much early data fits behind the proof, if there is one.
    size_t room;
} keyfade_tls_hello;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Makes a key. `scheme` is "tb-bfe", "bfe", "ibbe-bfe", "ntru-bfe" or "hybrid". A time tree has at
// least `epochs` epochs. After `punctures` ciphertexts in one epoch, a fresh one fails at most at
// `failure_rate`. Each names `hashes` slots; 6 is a good choice.
enum keyfade_status keyfade_bfe_generate(const char *scheme,
                                         uint64_t epochs,
                                         uint64_t punctures,
                                         double failure_rate,
                                         uint64_t hashes,
                                         struct keyfade_bfe_secret_key **out);

// Decodes an exported key.
enum keyfade_status keyfade_bfe_secret_key_from_bytes(const uint8_t *bytes,
                                                      size_t len,
                                                      struct keyfade_bfe_secret_key **out);

// Encodes the key, unencrypted. The copy forgets nothing, so replace it after every change.
enum keyfade_status keyfade_bfe_secret_key_export(const struct keyfade_bfe_secret_key *key,
                                                  struct keyfade_bytes *out);

// The public key, as it stands now.
enum keyfade_status keyfade_bfe_secret_key_public_key(const struct keyfade_bfe_secret_key *key,
                                                      struct keyfade_bfe_public_key **out);

// Makes the public key list every epoch before `end`, and at most 4,096 at once. Every scheme but
// "tb-bfe" starts with none. Store the secret key before you give out the longer public key.
enum keyfade_status keyfade_bfe_publish_until(struct keyfade_bfe_secret_key *key, uint64_t end);

// Drops forgotten epochs before `epoch` from the public key's list.
enum keyfade_status keyfade_bfe_withdraw_before(struct keyfade_bfe_secret_key *key, uint64_t epoch);

// Forgets every epoch before `epoch`.
enum keyfade_status keyfade_bfe_skip_to(struct keyfade_bfe_secret_key *key, uint64_t epoch);

// Derives an epoch's slots, on all cores. The key forgets that epoch and all before it. If the key
// is stored, store it again before you use the slots.
enum keyfade_status keyfade_bfe_open_epoch(struct keyfade_bfe_secret_key *key,
                                           uint64_t epoch,
                                           struct keyfade_bfe_epoch **out);

// Decodes a public key.
enum keyfade_status keyfade_bfe_public_key_from_bytes(const uint8_t *bytes,
                                                      size_t len,
                                                      struct keyfade_bfe_public_key **out);

// Encodes a public key.
enum keyfade_status keyfade_bfe_public_key_to_bytes(const struct keyfade_bfe_public_key *key,
                                                    struct keyfade_bytes *out);

// Makes a secret, and its ciphertext for `epoch`.
enum keyfade_status keyfade_bfe_encapsulate(const struct keyfade_bfe_public_key *key,
                                            uint64_t epoch,
                                            struct keyfade_bytes *ciphertext,
                                            uint8_t *secret,
                                            size_t secret_len);

// Recovers a ciphertext's secret, and punctures: it never opens again.
enum keyfade_status keyfade_bfe_decapsulate(struct keyfade_bfe_epoch *epoch,
                                            const uint8_t *ciphertext,
                                            size_t ciphertext_len,
                                            uint8_t *secret,
                                            size_t secret_len);

// Makes a group, on all cores. `scheme` is one that `keyfade group init` takes, such as "bgw".
// Users are numbered from 1 to `capacity`. In an identity-based scheme, such as "delerablee", they
// have names, and `capacity` bounds each audience.
enum keyfade_status keyfade_broadcast_generate(const char *scheme,
                                               uint64_t capacity,
                                               struct keyfade_broadcast_master_key **out);

// Decodes an exported key.
enum keyfade_status keyfade_broadcast_master_key_from_bytes(const uint8_t *bytes,
                                                            size_t len,
                                                            struct keyfade_broadcast_master_key **out);

// Encodes the key, unencrypted.
enum keyfade_status keyfade_broadcast_master_key_export(const struct keyfade_broadcast_master_key *key,
                                                        struct keyfade_bytes *out);

// The public key. A decoded master key derives it first, which takes as long as making the group.
enum keyfade_status keyfade_broadcast_master_key_public_key(const struct keyfade_broadcast_master_key *key,
                                                            struct keyfade_broadcast_public_key **out);

// The key of a numbered user.
enum keyfade_status keyfade_broadcast_issue(const struct keyfade_broadcast_master_key *key,
                                            uint64_t user,
                                            struct keyfade_broadcast_user_key **out);

// The key of a named user.
enum keyfade_status keyfade_broadcast_issue_name(const struct keyfade_broadcast_master_key *key,
                                                 const char *name,
                                                 struct keyfade_broadcast_user_key **out);

// Makes an empty audience.
enum keyfade_status keyfade_broadcast_audience_new(struct keyfade_broadcast_audience **out);

// Adds the users from `first` to `last`, both included.
enum keyfade_status keyfade_broadcast_audience_add(struct keyfade_broadcast_audience *audience,
                                                   uint64_t first,
                                                   uint64_t last);

// Adds a named user.
enum keyfade_status keyfade_broadcast_audience_add_name(struct keyfade_broadcast_audience *audience,
                                                        const char *name);

// Takes out the users from `first` to `last`, both included.
// It is an error if none of them was ever added.
enum keyfade_status keyfade_broadcast_audience_remove(struct keyfade_broadcast_audience *audience,
                                                      uint64_t first,
                                                      uint64_t last);

// Takes out a named user. It is an error if the name was never added.
enum keyfade_status keyfade_broadcast_audience_remove_name(struct keyfade_broadcast_audience *audience,
                                                           const char *name);

// Decodes a public key. Damage is found when the part that has it is first used.
enum keyfade_status keyfade_broadcast_public_key_from_bytes(const uint8_t *bytes,
                                                            size_t len,
                                                            struct keyfade_broadcast_public_key **out);

// Encodes a public key.
enum keyfade_status keyfade_broadcast_public_key_to_bytes(const struct keyfade_broadcast_public_key *key,
                                                          struct keyfade_bytes *out);

// Makes a secret, and its ciphertext for an audience, which anyone can read from that ciphertext.
enum keyfade_status keyfade_broadcast_encapsulate(const struct keyfade_broadcast_public_key *key,
                                                  const struct keyfade_broadcast_audience *audience,
                                                  struct keyfade_bytes *ciphertext,
                                                  uint8_t *secret,
                                                  size_t secret_len);

// Decodes an exported key.
enum keyfade_status keyfade_broadcast_user_key_from_bytes(const uint8_t *bytes,
                                                          size_t len,
                                                          struct keyfade_broadcast_user_key **out);

// Encodes the key, unencrypted.
enum keyfade_status keyfade_broadcast_user_key_export(const struct keyfade_broadcast_user_key *key,
                                                      struct keyfade_bytes *out);

// Recovers the secret of a ciphertext whose audience has this user.
enum keyfade_status keyfade_broadcast_decapsulate(const struct keyfade_broadcast_user_key *key,
                                                  const struct keyfade_broadcast_public_key *public_key,
                                                  const uint8_t *ciphertext,
                                                  size_t ciphertext_len,
                                                  uint8_t *secret,
                                                  size_t secret_len);

// Wipes and frees bytes, and leaves them empty, so that doing it again is harmless.
void keyfade_bytes_free(struct keyfade_bytes *bytes);

// Reads the server.pub at this path.
enum keyfade_status keyfade_client_open(const char *server_pub, struct keyfade_client **out);

// Whether keyfade_openssl_refresh is due: after the first connection and then weekly, to check the
// server's certificate; after a flight that was not accepted; and before the key runs out. Until
// then connections still work, perhaps without early data.
enum keyfade_status keyfade_client_wants_refresh(const struct keyfade_client *client, bool *out);

// Closes a handle of any type. Its secrets are wiped once the calls that are using it have ended.
// Closing null does nothing, and closing twice is KEYFADE_ERROR_USAGE.
enum keyfade_status keyfade_close(const void *handle);

// Makes an authority. `scheme` is "hybrid", "hybrid-2048", "ntru-1024", "ntru-2048" or "boneh-
// franklin". Its user keys each cover `period` seconds, or all time if that is 0.
enum keyfade_status keyfade_ibe_generate(const char *scheme,
                                         uint64_t period,
                                         struct keyfade_ibe_master_key **out);

// Decodes an exported key.
enum keyfade_status keyfade_ibe_master_key_from_bytes(const uint8_t *bytes,
                                                      size_t len,
                                                      struct keyfade_ibe_master_key **out);

// Encodes the key, unencrypted.
enum keyfade_status keyfade_ibe_master_key_export(const struct keyfade_ibe_master_key *key,
                                                  struct keyfade_bytes *out);

// The public key.
enum keyfade_status keyfade_ibe_master_key_public_key(const struct keyfade_ibe_master_key *key,
                                                      struct keyfade_ibe_public_key **out);

// The key of an identity, for the period that contains `at`, in seconds since 1970. Letter case
// and Unicode form make no difference to an identity.
enum keyfade_status keyfade_ibe_issue(const struct keyfade_ibe_master_key *key,
                                      const char *identity,
                                      uint64_t at,
                                      struct keyfade_ibe_user_key **out);

// Decodes a public key, or the text of an authority.pub.
enum keyfade_status keyfade_ibe_public_key_from_bytes(const uint8_t *bytes,
                                                      size_t len,
                                                      struct keyfade_ibe_public_key **out);

// Encodes a public key.
enum keyfade_status keyfade_ibe_public_key_to_bytes(const struct keyfade_ibe_public_key *key,
                                                    struct keyfade_bytes *out);

// Makes a secret, and its ciphertext for an identity in the period that contains `at`.
enum keyfade_status keyfade_ibe_encapsulate(const struct keyfade_ibe_public_key *key,
                                            const char *identity,
                                            uint64_t at,
                                            struct keyfade_bytes *ciphertext,
                                            uint8_t *secret,
                                            size_t secret_len);

// Decodes an exported key.
enum keyfade_status keyfade_ibe_user_key_from_bytes(const uint8_t *bytes,
                                                    size_t len,
                                                    struct keyfade_ibe_user_key **out);

// Encodes the key, unencrypted.
enum keyfade_status keyfade_ibe_user_key_export(const struct keyfade_ibe_user_key *key,
                                                struct keyfade_bytes *out);

// Recovers a ciphertext's secret. A changed ciphertext gives an error or an unrelated secret, so
// authenticate what the secret protects.
enum keyfade_status keyfade_ibe_decapsulate(const struct keyfade_ibe_user_key *key,
                                            const uint8_t *ciphertext,
                                            size_t ciphertext_len,
                                            uint8_t *secret,
                                            size_t secret_len);

// Makes a key with at least `intervals` intervals, whose ciphertexts take up to `max_tags` tags
// (at most 15). With one interval it is plain puncturable encryption.
enum keyfade_status keyfade_pfse_generate(uint64_t intervals,
                                          uint64_t max_tags,
                                          struct keyfade_pfse_secret_key **out);

// Decodes an exported key.
enum keyfade_status keyfade_pfse_secret_key_from_bytes(const uint8_t *bytes,
                                                       size_t len,
                                                       struct keyfade_pfse_secret_key **out);

// Encodes the key, unencrypted. The copy forgets nothing, so replace it after every change.
enum keyfade_status keyfade_pfse_secret_key_export(const struct keyfade_pfse_secret_key *key,
                                                   struct keyfade_bytes *out);

// The public key.
enum keyfade_status keyfade_pfse_secret_key_public_key(const struct keyfade_pfse_secret_key *key,
                                                       struct keyfade_pfse_public_key **out);

// Decodes a public key.
enum keyfade_status keyfade_pfse_public_key_from_bytes(const uint8_t *bytes,
                                                       size_t len,
                                                       struct keyfade_pfse_public_key **out);

// Encodes a public key.
enum keyfade_status keyfade_pfse_public_key_to_bytes(const struct keyfade_pfse_public_key *key,
                                                     struct keyfade_bytes *out);

// Makes a secret, and its ciphertext for `interval` with these distinct tags.
enum keyfade_status keyfade_pfse_encapsulate(const struct keyfade_pfse_public_key *key,
                                             uint64_t interval,
                                             const char *const *tags,
                                             size_t tag_count,
                                             struct keyfade_bytes *ciphertext,
                                             uint8_t *secret,
                                             size_t secret_len);

// Recovers a ciphertext's secret, and forgets nothing.
enum keyfade_status keyfade_pfse_decapsulate(const struct keyfade_pfse_secret_key *key,
                                             const uint8_t *ciphertext,
                                             size_t ciphertext_len,
                                             uint8_t *secret,
                                             size_t secret_len);

// Recovers a ciphertext's secret, and punctures: it never opens again.
enum keyfade_status keyfade_pfse_decapsulate_once(struct keyfade_pfse_secret_key *key,
                                                  const uint8_t *ciphertext,
                                                  size_t ciphertext_len,
                                                  uint8_t *secret,
                                                  size_t secret_len);

// Forgets every ciphertext with this tag, even one not yet made, from interval `start` up to but
// not including `end`. 0 and UINT64_MAX mean all time.
enum keyfade_status keyfade_pfse_puncture_tag(struct keyfade_pfse_secret_key *key,
                                              const char *tag,
                                              uint64_t start,
                                              uint64_t end);

// Forgets the intervals from `start` up to but not including `end`.
enum keyfade_status keyfade_pfse_erase(struct keyfade_pfse_secret_key *key,
                                       uint64_t start,
                                       uint64_t end);

// The label of the TLS export for a proof. It lasts for ever.
struct keyfade_tls_slice keyfade_tls_proof_label(bool is_early);

// Like keyfade_tls_server_start, and publishes that the server reads proofs. Every connection must
// then pass keyfade_tls_server_greet and keyfade_tls_applicant_decide.
enum keyfade_status keyfade_tls_server_start_with_proofs(const char *state_directory,
                                                         const struct keyfade_server_options *options,
                                                         const struct keyfade_tls_pin *pins,
                                                         size_t pin_count,
                                                         bool requires_certificates,
                                                         struct keyfade_tls_server **out);

// Adds to the names that a server lets in.
enum keyfade_status keyfade_tls_server_allow_client(struct keyfade_tls_server *server,
                                                    const char *name);

// Like keyfade_tls_server_admit, and also reads what the hello says about its sender. `address` is
// the client's IP address in 4 or 16 bytes, or empty.
enum keyfade_status keyfade_tls_server_greet(struct keyfade_tls_server *server,
                                             keyfade_tls_find_extension find,
                                             void *hello,
                                             struct keyfade_tls_slice address,
                                             struct keyfade_tls_flight *flight,
                                             struct keyfade_tls_greeting *greeting,
                                             struct keyfade_tls_applicant **out);

// How many bytes of the client's stream the decision needs. Ask again until that many are `read`.
enum keyfade_status keyfade_tls_applicant_needed_len(const struct keyfade_tls_applicant *applicant,
                                                     bool is_early,
                                                     struct keyfade_tls_slice read,
                                                     size_t *out);

// Reports a common name or a DNS name of the client's certificate.
enum keyfade_status keyfade_tls_applicant_add_name(struct keyfade_tls_applicant *applicant,
                                                   bool is_common_name,
                                                   struct keyfade_tls_slice name);

// Lets a client in, or fails with the cause. In either case, send the receipt first of all.
enum keyfade_status keyfade_tls_applicant_decide(struct keyfade_tls_applicant *applicant,
                                                 const struct keyfade_tls_binding *binding,
                                                 struct keyfade_tls_slice read,
                                                 keyfade_tls_verify verify,
                                                 void *connection,
                                                 struct keyfade_tls_entry *out);

// Like keyfade_tls_attempt_start, for a client that sends options and reads receipts. `identity` is
// null if it has no certificate.
enum keyfade_status keyfade_tls_attempt_start_with_proofs(struct keyfade_client *client,
                                                          enum keyfade_tls_purpose purpose,
                                                          bool verifies,
                                                          const struct keyfade_tls_identity *identity,
                                                          struct keyfade_tls_flight *flight,
                                                          struct keyfade_tls_hello *hello,
                                                          struct keyfade_tls_attempt **out);

// The message that a client signs for its proof. `data` is the early data behind an early proof.
enum keyfade_status keyfade_tls_attempt_message(const struct keyfade_tls_attempt *attempt,
                                                const struct keyfade_tls_binding *binding,
                                                struct keyfade_tls_slice data,
                                                struct keyfade_bytes *out);

// The proof that carries the signature on that message.
enum keyfade_status keyfade_tls_attempt_proof(const struct keyfade_tls_attempt *attempt,
                                              size_t data_len,
                                              struct keyfade_tls_slice signature,
                                              struct keyfade_bytes *out);

// Stops early data until a refresh succeeds. Call it when TLS refuses the server's certificate.
enum keyfade_status keyfade_tls_attempt_distrust(struct keyfade_tls_attempt *attempt);

// Succeeds if the receipt lets the client in. `refused` tells a refusal, after which none of the
// client's data was delivered, from a damaged receipt.
enum keyfade_status keyfade_tls_read_receipt(struct keyfade_tls_slice receipt, bool *refused);

// The cause of this thread's latest failure, as UTF-8. It is never null, and lasts until the
// thread's next failure.
const char *keyfade_last_error(void);

// Starts a server that reads no proofs. `options` may be null. The pins are published.
enum keyfade_status keyfade_tls_server_start(const char *state_directory,
                                             const struct keyfade_server_options *options,
                                             const struct keyfade_tls_pin *pins,
                                             size_t pin_count,
                                             struct keyfade_tls_server **out);

// Tells a server of a DNS name that its certificate is for, which may be a wildcard.
enum keyfade_status keyfade_tls_server_add_name(struct keyfade_tls_server *server,
                                                const uint8_t *name,
                                                size_t len);

// Decides the flight in a connection's first ClientHello. After an error, drop the connection.
enum keyfade_status keyfade_tls_server_admit(struct keyfade_tls_server *server,
                                             keyfade_tls_find_extension find,
                                             void *hello,
                                             struct keyfade_tls_flight *out);

// What to send to a client that asks for the key.
enum keyfade_status keyfade_tls_server_refresh(const struct keyfade_tls_server *server,
                                               struct keyfade_bytes *out);

// Prepares a handshake. With `verifies`, the TLS library judges certificates, and otherwise pins do.
enum keyfade_status keyfade_tls_attempt_start(struct keyfade_client *client,
                                              enum keyfade_tls_purpose purpose,
                                              bool verifies,
                                              struct keyfade_tls_flight *flight,
                                              struct keyfade_tls_attempt **out);

// Judges a completed handshake. Success means that the server is trusted, and that early data which
// it did not accept may go again. `pin` is null if the server used the PSK. `answer` is the body of
// its clearance extension.
enum keyfade_status keyfade_tls_attempt_judge(struct keyfade_tls_attempt *attempt,
                                              const struct keyfade_tls_pin *pin,
                                              bool accepted,
                                              const uint8_t *answer,
                                              size_t answer_len);

// Takes in the key that a judged server sent, under a certificate with `seconds_left` to live.
enum keyfade_status keyfade_tls_attempt_refresh(struct keyfade_tls_attempt *attempt,
                                                const uint8_t *bytes,
                                                size_t len,
                                                uint64_t seconds_left);

// Wipes and frees each part of a flight.
void keyfade_tls_flight_free(struct keyfade_tls_flight *flight);

// Sets what keyfade_last_error gives, and returns `status`.
enum keyfade_status keyfade_tls_fail(enum keyfade_status status, const char *message);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KEYFADE_H */
