package keyfade;

import java.io.IOException;
import java.time.Duration;
import java.time.Instant;

/** The library's functions, as native/lib.rs defines them. A returned long is a new handle. */
final class Native {
    static {
        NativeLibrary.load();
    }

    private Native() {}

    static long seconds(Instant at) {
        return present(at, "the time").getEpochSecond();
    }

    /** Rounds up, since zero would mean no limit. */
    static long millis(Duration timeout) {
        if (present(timeout, "the timeout").isNegative()) {
            throw KeyfadeException.usage("the timeout is negative");
        }
        return timeout.plusNanos(999_999).toMillis();
    }

    static <T> T present(T value, String name) {
        if (value == null) {
            throw KeyfadeException.usage(name + " is null");
        }
        return value;
    }

    static native void close(long handle);

    static native long clientNew(
            String address, String serverKey, long transport, String cert, String certKey, String ca,
            String crl, String serverName, String cache, boolean compact, boolean idempotent,
            boolean noEarlyData);
    static native void clientReload(Client client);
    static native long clientConnect(Client client, byte[] firstBytes, long timeout) throws IOException;
    static native long connectionEarlyData(Connection connection);
    static native byte[] connectionRead(Connection connection, long length, long timeout)
            throws IOException;
    static native void connectionWrite(Connection connection, byte[] data, long timeout)
            throws IOException;
    static native void connectionShutdown(Connection connection, long timeout) throws IOException;

    static native long bfeGenerate(
            String scheme, long epochs, long punctures, double rate, long hashes);
    static native long bfeSecretKeyFromBytes(byte[] bytes);
    static native byte[] bfeSecretKeyExport(BfeSecretKey key);
    static native long bfePublicKey(BfeSecretKey key);
    static native void bfePublishUntil(BfeSecretKey key, long end);
    static native void bfeWithdrawBefore(BfeSecretKey key, long epoch);
    static native void bfeSkipTo(BfeSecretKey key, long epoch);
    static native long bfeOpenEpoch(BfeSecretKey key, long epoch);
    static native long bfePublicKeyFromBytes(byte[] bytes);
    static native byte[] bfePublicKeyToBytes(BfePublicKey key);
    static native Encapsulation bfeEncapsulate(BfePublicKey key, long epoch);
    static native byte[] bfeDecapsulate(BfeEpoch epoch, byte[] ciphertext);

    static native long pfseGenerate(long intervals, long maxTags);
    static native long pfseSecretKeyFromBytes(byte[] bytes);
    static native byte[] pfseSecretKeyExport(PfseSecretKey key);
    static native long pfsePublicKey(PfseSecretKey key);
    static native byte[] pfseDecapsulate(PfseSecretKey key, byte[] ciphertext);
    static native byte[] pfseDecapsulateOnce(PfseSecretKey key, byte[] ciphertext);
    static native void pfsePunctureTag(PfseSecretKey key, String tag, long start, long end);
    static native void pfseErase(PfseSecretKey key, long start, long end);
    static native long pfsePublicKeyFromBytes(byte[] bytes);
    static native byte[] pfsePublicKeyToBytes(PfsePublicKey key);
    static native Encapsulation pfseEncapsulate(PfsePublicKey key, long interval, String[] tags);

    static native long ibeGenerate(String scheme, long period);
    static native long ibeMasterKeyFromBytes(byte[] bytes);
    static native byte[] ibeMasterKeyExport(IbeMasterKey key);
    static native long ibePublicKey(IbeMasterKey key);
    static native long ibeIssue(IbeMasterKey key, String identity, long time);
    static native long ibePublicKeyFromBytes(byte[] bytes);
    static native byte[] ibePublicKeyToBytes(IbePublicKey key);
    static native Encapsulation ibeEncapsulate(IbePublicKey key, String identity, long time);
    static native long ibeUserKeyFromBytes(byte[] bytes);
    static native byte[] ibeUserKeyExport(IbeUserKey key);
    static native byte[] ibeDecapsulate(IbeUserKey key, byte[] ciphertext);

    static native long broadcastGenerate(String scheme, long capacity);
    static native long broadcastMasterKeyFromBytes(byte[] bytes);
    static native byte[] broadcastMasterKeyExport(BroadcastMasterKey key);
    static native long broadcastPublicKey(BroadcastMasterKey key);
    static native long broadcastIssue(BroadcastMasterKey key, long user);
    static native long broadcastIssueName(BroadcastMasterKey key, String name);
    static native long broadcastPublicKeyFromBytes(byte[] bytes);
    static native byte[] broadcastPublicKeyToBytes(BroadcastPublicKey key);
    static native Encapsulation broadcastEncapsulate(
            BroadcastPublicKey key, BroadcastAudience audience);
    static native long broadcastUserKeyFromBytes(byte[] bytes);
    static native byte[] broadcastUserKeyExport(BroadcastUserKey key);
    static native byte[] broadcastDecapsulate(
            BroadcastUserKey key, BroadcastPublicKey group, byte[] ciphertext);

    static native long audienceNew();
    static native void audienceAdd(BroadcastAudience audience, long first, long last);
    static native void audienceAddName(BroadcastAudience audience, String name);
    static native void audienceRemove(BroadcastAudience audience, long first, long last);
    static native void audienceRemoveName(BroadcastAudience audience, String name);
}
