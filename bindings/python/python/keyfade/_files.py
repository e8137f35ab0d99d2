from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from os import PathLike
from pathlib import Path

from . import _native

StrPath = str | PathLike[str]


class KeyDirectory:
    """A key for files, as `keyfade keygen` makes it.

    This object holds only the path and passphrase. Each call locks the directory and reads the key
    afresh, so other threads and programs can use it too. It serves wherever a path does.
    """

    def __init__(self, path: StrPath, passphrase: str | None = None) -> None:
        self._path = Path(path).absolute()
        self._passphrase = passphrase

    @classmethod
    def create(
        cls,
        path: StrPath,
        *,
        window: timedelta | None,
        interval: timedelta | None = None,
        max_tags: int = 3,
        read_once: bool = False,
        post_quantum: bool = False,
        anchor: StrPath | None = None,
        passphrase: str | None = None,
    ) -> "KeyDirectory":
        """Makes a key, with the options of `keyfade keygen`. With no window, no file expires."""
        _native.create_key(
            path, window, interval, max_tags, read_once, post_quantum, anchor, passphrase
        )
        return cls(path, passphrase)

    def __fspath__(self) -> str:
        return str(self._path)

    def __reduce__(self) -> tuple[type["KeyDirectory"], tuple[Path]]:
        if self._passphrase is not None:
            raise TypeError("a KeyDirectory with a passphrase cannot be copied or pickled")
        return type(self), (self._path,)

    def recipient(self) -> str:
        """The public key, read from the key itself."""
        return _native.recipient(self, self._passphrase)

    def forget(self, file: bytes) -> None:
        """Forgets an encrypted file, which must be whole, and so every copy of it."""
        _native.forget(self, self._passphrase, file)

    def forget_file(self, path: StrPath) -> None:
        """Like forget(), for a file on disk."""
        _native.forget_file(self, self._passphrase, path)

    def forget_tag(self, tag: str) -> None:
        """Forgets every file with this tag, future ones included."""
        _native.forget_span(self, self._passphrase, tag, None)

    def forget_between(self, start: datetime, end: datetime, tag: str | None = None) -> None:
        """Forgets the files, or those with `tag`, of each interval that is wholly in this span."""
        span = start.astimezone(UTC), end.astimezone(UTC)
        _native.forget_span(self, self._passphrase, tag, span)

    def forget_expired(self, *, trust_clock: bool = False) -> None:
        """Erases what is older than the window.

        After a long step of the clock, that waits for a later use of the key, unless trust_clock.
        """
        _native.forget_expired(self, self._passphrase, trust_clock)


def encrypt(
    plaintext: bytes,
    recipients: Sequence[str | KeyDirectory],
    *,
    tags: Sequence[str] = (),
    armor: bool = False,
) -> bytes:
    """Makes an age file.

    A recipient is anything that `keyfade encrypt -r` takes, or a KeyDirectory. Given that, it raises
    ForgottenError in place of making a file that the key has forgotten in advance.
    """
    return _native.encrypt(plaintext, *_texts_and_keys(recipients), tags, armor)


def encrypt_file(
    source: StrPath,
    destination: StrPath,
    recipients: Sequence[str | KeyDirectory],
    *,
    tags: Sequence[str] = (),
    armor: bool = False,
) -> None:
    """Like encrypt(), for a file of any size. The destination appears whole or not at all."""
    _native.encrypt_file(source, destination, *_texts_and_keys(recipients), tags, armor)


def decrypt(file: bytes, key: StrPath) -> bytes:
    """Opens an age file and forgets nothing, so a read-once key is refused.

    `key` is a KeyDirectory, or a path that `keyfade decrypt -i` takes.
    """
    return _native.decrypt(file, key, _passphrase_of(key))


def decrypt_file(
    source: StrPath,
    destination: StrPath,
    key: StrPath,
    *,
    forget: bool | None = None,
    force: bool = False,
) -> None:
    """Like decrypt(), for a file of any size. The destination appears whole or not at all.

    Once it is safely written, the key forgets the file if `forget` is true, or if that is None and
    the key is read-once. Such output cannot be made again, so it replaces an existing file's
    contents only if `force` is true.
    """
    _native.decrypt_file(source, destination, key, _passphrase_of(key), forget, force)


def _passphrase_of(key: StrPath) -> str | None:
    return key._passphrase if isinstance(key, KeyDirectory) else None


def _texts_and_keys(
    recipients: Sequence[str | KeyDirectory],
) -> tuple[list[str], list[tuple[StrPath, str | None]]]:
    if isinstance(recipients, str):
        raise TypeError("recipients must be a sequence of them, not one str")
    texts = [text for text in recipients if not isinstance(text, KeyDirectory)]
    return texts, [(key, key._passphrase) for key in recipients if isinstance(key, KeyDirectory)]
