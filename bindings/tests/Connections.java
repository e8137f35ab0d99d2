import java.io.IOException;
import java.net.SocketException;
import java.net.SocketTimeoutException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import keyfade.*;

/** Java's connections. It takes ADDRESS SERVER.PUB ANOTHER-SERVER.PUB DEAD-ADDRESS, and needs -ea. */
class Connections {
    static void expect(Class<?> kind, String words, Callable<?> call) {
        try {
            call.call();
        } catch (Exception error) {
            assert kind.isInstance(error) && error.getMessage().contains(words) : error;
            return;
        }
        throw new AssertionError("no " + kind);
    }

    static Client.Builder builder(String address, String key) {
        return Client.builder(address).serverKey(Path.of(key));
    }

    static void exchange(Client client) throws IOException {
        var connection = client.connect("first".getBytes());
        var input = connection.getInputStream();
        assert connection.earlyData() == Connection.EarlyData.ACCEPTED;
        assert new String(input.readNBytes(5)).equals("first");
        connection.setTimeout(Duration.ofNanos(1));
        expect(SocketTimeoutException.class, "time", input::read);
        connection.setTimeout(Duration.ZERO);
        connection.getOutputStream().write("- more-".getBytes(), 1, 5);
        connection.getOutputStream().write(255);
        connection.shutdownOutput();
        assert input.skip(5) == 5 && input.read() == 255 && input.read() == -1;
        connection.close();
        expect(SocketException.class, "closed", input::read);
    }

    static void closingEndsARead(Client client) throws Exception {
        var connection = client.connect(new byte[0]);
        var reading = new FutureTask<>(() -> connection.getInputStream().read());
        new Thread(reading).start();
        Thread.sleep(100);
        connection.close();
        expect(Exception.class, "SocketException: the connection is closed", reading::get);
    }

    public static void main(String[] arguments) throws Exception {
        String address = arguments[0], key = arguments[1];
        for (var transport : Client.Transport.values()) {
            try (var client = builder(address, key).transport(transport).build()) {
                exchange(client);
                closingEndsARead(client);
            }
        }
        byte[] data = {1};
        var late = builder(address, key).earlyData(false).build();
        assert late.connect(data).earlyData() == Connection.EarlyData.NOT_SENT;
        expect(KeyfadeException.class, "null", () -> late.connect(null));
        expect(KeyfadeException.class, "negative", () -> late.connect(data, Duration.ofSeconds(-1)));
        expect(KeyfadeException.class, "server.pub", builder(address, "/dev/null")::build);
        var dead = builder(arguments[3], key).build();
        expect(NotDeliveredException.class, "refused", () -> dead.connect(data));
        var stranger = builder(address, arguments[2]).build();
        expect(DeliveryUnknownException.class, "may or may not", () -> stranger.connect(data));
    }
}
