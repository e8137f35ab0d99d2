import java.nio.file.Path;
import keyfade.Client;

/** The twin of requests.rs. */
class Requests {
    public static void main(String[] arguments) throws Exception {
        var transport = arguments[2].equals("quic") ? Client.Transport.QUIC : Client.Transport.TCP;
        var builder = Client.builder(arguments[0]).serverKey(Path.of(arguments[1]));
        try (var client = builder.transport(transport).build()) {
            for (int left = Integer.parseInt(arguments[3]); left > 0; left--) {
                long start = System.nanoTime();
                try (var connection = client.connect("ping\n".getBytes())) {
                    if (connection.getInputStream().readNBytes(5).length < 5) System.exit(1);
                    System.out.println(System.nanoTime() - start);
                }
            }
        }
    }
}
