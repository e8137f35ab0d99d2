"""Public-key encryption where you decide who can decrypt, and until when.

Every call releases the interpreter lock, and threads may share any object.
"""

from ._bfe import BfeEpoch, BfePublicKey, BfeSecretKey
from ._broadcast import BroadcastAudience, BroadcastMasterKey, BroadcastPublicKey, BroadcastUserKey
from ._connections import AsyncConnection, Client, Connection
from ._errors import (
    DamagedError,
    DeliveryUnknownError,
    DeliveryUnknownTimeout,
    Error,
    ForgottenError,
    NotDeliveredError,
    NotDeliveredTimeout,
    NotForKeyError,
    OtherError,
    UsageError,
)
from ._files import KeyDirectory, decrypt, decrypt_file, encrypt, encrypt_file
from ._ibe import IbeMasterKey, IbePublicKey, IbeUserKey
from ._pfse import PfsePublicKey, PfseSecretKey

__all__ = [
    "AsyncConnection",
    "BfeEpoch",
    "BfePublicKey",
    "BfeSecretKey",
    "BroadcastAudience",
    "BroadcastMasterKey",
    "BroadcastPublicKey",
    "BroadcastUserKey",
    "Client",
    "Connection",
    "DamagedError",
    "DeliveryUnknownError",
    "DeliveryUnknownTimeout",
    "Error",
    "ForgottenError",
    "IbeMasterKey",
    "IbePublicKey",
    "IbeUserKey",
    "KeyDirectory",
    "NotDeliveredError",
    "NotDeliveredTimeout",
    "NotForKeyError",
    "OtherError",
    "PfsePublicKey",
    "PfseSecretKey",
    "UsageError",
    "decrypt",
    "decrypt_file",
    "encrypt",
    "encrypt_file",
]

# Tracebacks and pickles then use the public names, which are the ones that last.
for _name in __all__:
    globals()[_name].__module__ = __name__
