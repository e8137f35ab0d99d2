class Error(Exception):
    """The base of keyfade's exceptions. `exit_code` is what the command would exit with."""

    exit_code: int


class OtherError(Error):
    """A disk, a passphrase, memory or anything else on this machine failed."""

    exit_code = 1


class UsageError(Error, ValueError):
    """A parameter is out of range, or an object is closed."""

    exit_code = 2


class NotForKeyError(Error):
    """The ciphertext is not for this key."""

    exit_code = 3


class ForgottenError(Error):
    """The key has forgotten it: punctured or expired, and the message says which."""

    exit_code = 4


class DamagedError(Error):
    """The input is damaged, forged, or past a stated limit."""

    exit_code = 5


class NotDeliveredError(Error, ConnectionError):
    """The server is out of reach, is not trusted, or refused this client. No data reached the
    service, so it is safe to try again."""

    exit_code = 1


class DeliveryUnknownError(Error):
    """The data may or may not have reached the service. Do not send it again blindly.

    It is no `ConnectionError`, so that code which retries those does not repeat a request.
    """

    exit_code = 6


class NotDeliveredTimeout(NotDeliveredError, TimeoutError):
    """A time limit passed before any data had left."""


class DeliveryUnknownTimeout(DeliveryUnknownError, TimeoutError):
    """A time limit passed after data had left."""
