package keyfade;

import java.io.IOException;

/** The data may or may not have reached the service. Do not send it again blindly. */
public final class DeliveryUnknownException extends IOException {
    private static final long serialVersionUID = 1;

    /** Native code calls this. */
    DeliveryUnknownException(String message) {
        super(message);
    }
}
