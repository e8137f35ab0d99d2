package keyfade;

import java.io.IOException;

/** The server is out of reach, is not trusted, or refused this client. No data reached the service. */
public final class NotDeliveredException extends IOException {
    private static final long serialVersionUID = 1;

    /** Native code calls this. */
    NotDeliveredException(String message) {
        super(message);
    }
}
