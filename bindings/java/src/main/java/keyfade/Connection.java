package keyfade;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.SocketException;
import java.time.Duration;
import java.util.Arrays;
import java.util.Objects;

/**
 * A stream of bytes each way, used like a socket. One thread may write while another reads.
 *
 * <p>If it breaks after any data has left, its calls throw {@link DeliveryUnknownException}. Closing it
 * does not wait, and ends the calls that are waiting. What was written goes on travelling, and the
 * virtual machine's exit waits up to 5 s for that. Only reading to the end confirms that the
 * service took it.
 */
public final class Connection extends NativeObject {
    /** What became of the first flight's data. In each case it reaches the service once. */
    public enum EarlyData {
        /** The server took it from the first flight. */
        ACCEPTED,
        /** The server dropped it, and it was sent again after the handshake. */
        REJECTED,
        /** It was sent only after the handshake. */
        NOT_SENT,
    }

    private final EarlyData earlyData;
    private volatile long timeoutMillis;

    Connection(long handle, long timeoutMillis) {
        super(handle);
        this.earlyData = EarlyData.values()[(int) Native.connectionEarlyData(this)];
        this.timeoutMillis = timeoutMillis;
    }

    /** What became of the first flight's data. */
    public EarlyData earlyData() {
        return earlyData;
    }

    /**
     * Sets the limit for each later call. Zero means none. A read that times out throws {@link
     * java.net.SocketTimeoutException}, and the connection can still be used.
     */
    public void setTimeout(Duration timeout) {
        timeoutMillis = Native.millis(timeout);
    }

    /** What the service sends. It is not buffered, and closing it closes the connection. */
    public InputStream getInputStream() {
        return new InputStream() {
            @Override
            public int read() throws IOException {
                byte[] one = new byte[1];
                return read(one, 0, 1) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
            }

            @Override
            public int read(byte[] buffer, int offset, int length) throws IOException {
                Objects.checkFromIndexSize(offset, length, buffer.length);
                byte[] data = open(() -> Native.connectionRead(Connection.this, length, timeoutMillis));
                System.arraycopy(data, 0, buffer, offset, data.length);
                return data.length == 0 && length > 0 ? -1 : data.length;
            }

            @Override
            public void close() {
                Connection.this.close();
            }
        };
    }

    /** What goes to the service. It is not buffered, and closing it closes the connection. */
    public OutputStream getOutputStream() {
        return new OutputStream() {
            @Override
            public void write(int value) throws IOException {
                write(new byte[] {(byte) value});
            }

            @Override
            public void write(byte[] data, int offset, int length) throws IOException {
                Objects.checkFromIndexSize(offset, length, data.length);
                byte[] part = Arrays.copyOfRange(data, offset, offset + length);
                open(() -> {
                    Native.connectionWrite(Connection.this, part, timeoutMillis);
                    return null;
                });
            }

            @Override
            public void close() {
                Connection.this.close();
            }
        };
    }

    /** Ends the sending side, so that the service reads an end of file. */
    public void shutdownOutput() throws IOException {
        open(() -> {
            Native.connectionShutdown(this, timeoutMillis);
            return null;
        });
    }

    private interface Call<T> {
        T run() throws IOException;
    }

    /** Users of a stream expect an IOException when it is closed. */
    private static <T> T open(Call<T> call) throws IOException {
        try {
            return call.run();
        } catch (KeyfadeException error) {
            throw error.kind() == KeyfadeException.Kind.USAGE
                    ? new SocketException(error.getMessage())
                    : new IOException(error.getMessage(), error);
        }
    }
}
