from collections.abc import Iterator

from . import _native
from ._object import NativeObject, PublicKey


class BroadcastAudience(NativeObject):
    """A set of a group's members. Each argument is a number, a range of numbers, or a name."""

    def __init__(self, *users: int | range | str) -> None:
        self._handle = _native.audience_new()
        self.add(*users)

    def add(self, *users: int | range | str) -> None:
        """Adds users."""
        for run in _runs(users):
            if isinstance(run, str):
                _native.audience_add_name(self._handle, run)
            else:
                _native.audience_add(self._handle, *run)

    def remove(self, *users: int | range | str) -> None:
        """Takes users out. It is an error if a user, or all of a range, was never added."""
        for run in _runs(users):
            if isinstance(run, str):
                _native.audience_remove_name(self._handle, run)
            else:
                _native.audience_remove(self._handle, *run)


class BroadcastPublicKey(PublicKey):
    """A group's public key, which recipients need too."""

    @classmethod
    def from_bytes(cls, encoded: bytes) -> "BroadcastPublicKey":
        """Decodes a key. Damage is found when the part that has it is first used."""
        return cls._of(_native.broadcast_public_key_from_bytes(encoded))

    def to_bytes(self) -> bytes:
        return _native.broadcast_public_key_to_bytes(self._handle)

    def encapsulate(self, audience: BroadcastAudience) -> tuple[bytes, bytes]:
        """Returns a ciphertext, from which anyone can read the audience, and its secret."""
        if not isinstance(audience, BroadcastAudience):
            raise TypeError(f"expected a BroadcastAudience, not {type(audience).__name__}")
        return _native.broadcast_encapsulate(self._handle, audience._handle)


class BroadcastUserKey(NativeObject):
    """The key of one member of a group."""

    @classmethod
    def from_bytes(cls, exported: bytes) -> "BroadcastUserKey":
        """Decodes an exported key."""
        return cls._of(_native.broadcast_user_key_from_bytes(exported))

    def export(self) -> bytes:
        """Encodes the key, unencrypted."""
        return _native.broadcast_user_key_export(self._handle)

    def decapsulate(self, public_key: BroadcastPublicKey, ciphertext: bytes) -> bytes:
        """Recovers the secret of a ciphertext whose audience has this user."""
        if not isinstance(public_key, BroadcastPublicKey):
            raise TypeError(f"expected a BroadcastPublicKey, not {type(public_key).__name__}")
        return _native.broadcast_decapsulate(self._handle, public_key._handle, ciphertext)


class BroadcastMasterKey(NativeObject):
    """A group's secret, which can decrypt everything."""

    @classmethod
    def generate(cls, scheme: str = "bgw", *, capacity: int) -> "BroadcastMasterKey":
        """Makes a group, in any scheme that `keyfade group init` takes.

        Users are numbered from 1 to `capacity`. In an identity-based scheme, such as delerablee,
        they have names, and `capacity` bounds each audience.
        """
        return cls._of(_native.broadcast_generate(scheme, capacity))

    @classmethod
    def from_bytes(cls, exported: bytes) -> "BroadcastMasterKey":
        """Decodes an exported key."""
        return cls._of(_native.broadcast_master_key_from_bytes(exported))

    def export(self) -> bytes:
        """Encodes the key, unencrypted."""
        return _native.broadcast_master_key_export(self._handle)

    def public_key(self) -> BroadcastPublicKey:
        """The public key. After from_bytes(), the first call takes as long as generate()."""
        return BroadcastPublicKey._of(_native.broadcast_public_key(self._handle))

    def issue(self, user: int | str) -> BroadcastUserKey:
        """The key of a numbered or named user."""
        if isinstance(user, str):
            return BroadcastUserKey._of(_native.broadcast_issue_name(self._handle, user))
        return BroadcastUserKey._of(_native.broadcast_issue(self._handle, user))


def _runs(users: tuple[int | range | str, ...]) -> Iterator[str | tuple[int, int]]:
    """Each name, and the first and last of each run of numbers."""
    for user in users:
        if isinstance(user, str):
            yield user
        elif not isinstance(user, range):
            yield user, user
        elif user and user.step == 1:
            yield user[0], user[-1]
        else:
            yield from zip(user, user, strict=True)
