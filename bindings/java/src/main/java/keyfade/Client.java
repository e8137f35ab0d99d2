package keyfade;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;

/**
 * Connects to one keyfade server, with data in the first flight. Keep one client: it keeps the server's
 * key fresh, and its later flights cost less than its first. Closing it leaves its connections open.
 */
public final class Client extends NativeObject {
    /** How a client reaches its server. */
    public enum Transport {
        /** TLS over TCP, which is the default. */
        TCP,
        /** QUIC, which saves the round trip of TCP's handshake. */
        QUIC,
        /** QUIC, and TCP where UDP is blocked. */
        QUIC_OR_TCP,
    }

    private Client(long handle) {
        super(handle);
    }

    /** Starts configuring a client for the server at {@code address}, written as host:port. */
    public static Builder builder(String address) {
        return new Builder(address);
    }

    /**
     * Opens a connection that starts with {@code firstBytes}, which reach the service at most once.
     *
     * @throws NotDeliveredException if they did not, so that it is safe to try again
     * @throws DeliveryUnknownException if they may have
     */
    public Connection connect(byte[] firstBytes) throws IOException {
        return connect(firstBytes, Duration.ZERO);
    }

    /** The same, with a limit for this call and for each of the connection's. Zero means none. */
    public Connection connect(byte[] firstBytes, Duration timeout) throws IOException {
        long millis = Native.millis(timeout);
        return new Connection(Native.clientConnect(this, firstBytes, millis), millis);
    }

    /** Reads the certificate, its key, the authorities and the revocation lists again. */
    public void reload() {
        Native.clientReload(this);
    }

    /** The options of {@code keyfade connect} that have these names, with its defaults. */
    public static final class Builder {
        private final String address;
        private Transport transport = Transport.TCP;
        private String serverKey, cert, certKey, ca, crl, serverName, cache;
        private boolean compact, idempotent, noEarlyData;

        private Builder(String address) {
            this.address = address;
        }

        /** The server's server.pub. Without it, the key is fetched on first contact. */
        public Builder serverKey(Path file) {
            serverKey = Native.present(file, "the server's key").toString();
            return this;
        }

        /** TCP or QUIC. */
        public Builder transport(Transport transport) {
            this.transport = Native.present(transport, "the transport");
            return this;
        }

        /** This client's PEM certificate, followed by any intermediates, and its key. */
        public Builder certificate(Path chain, Path key) {
            cert = Native.present(chain, "the certificate").toString();
            certKey = Native.present(key, "the certificate's key").toString();
            return this;
        }

        /** The only PEM certificate authorities to trust. */
        public Builder ca(Path file) {
            ca = Native.present(file, "the authorities' file").toString();
            return this;
        }

        /** Revocation lists for the server's certificate. */
        public Builder crl(Path file) {
            crl = Native.present(file, "the revocation lists' file").toString();
            return this;
        }

        /** The name to ask for and verify. */
        public Builder serverName(String name) {
            serverName = Native.present(name, "the server name");
            return this;
        }

        /** Where to keep fetched keys. */
        public Builder cache(Path directory) {
            cache = Native.present(directory, "the cache").toString();
            return this;
        }

        /** Saves 3,400 bytes a handshake, and gives up post-quantum secrecy. */
        public Builder compact(boolean enabled) {
            compact = enabled;
            return this;
        }

        /** Sends data again even if it may have been delivered already. */
        public Builder idempotent(boolean enabled) {
            idempotent = enabled;
            return this;
        }

        /** Whether to send data in the first flight. */
        public Builder earlyData(boolean enabled) {
            noEarlyData = !enabled;
            return this;
        }

        /** Reads the files that were named. Nothing connects yet. */
        public Client build() {
            return new Client(
                    Native.clientNew(
                            address, serverKey, transport.ordinal(), cert, certKey, ca, crl,
                            serverName, cache, compact, idempotent, noEarlyData));
        }
    }
}
