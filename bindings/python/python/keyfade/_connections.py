import asyncio
import io
import os
import socket
from collections.abc import Coroutine, Generator, Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self

from . import _native
from ._errors import UsageError
from ._object import NativeObject
from ._waiting import wait, wait_async

Path = str | os.PathLike[str]
Bytes = bytes | bytearray | memoryview
EarlyData = Literal["accepted", "rejected", "not sent"]

_TRANSPORTS = (False, True, "auto")
_OUTCOMES: tuple[EarlyData, ...] = ("accepted", "rejected", "not sent")


class Client(NativeObject):
    """Connects to one keyfade server, with data in the first flight.

    Keep one client: it keeps the server's key fresh, and its later flights cost less than its
    first. Threads, event loops and forked children may share it.
    """

    __slots__ = ()

    def __init__(
        self,
        address: str,
        *,
        server_key: Path | None = None,
        quic: bool | Literal["auto"] = False,
        cert: Path | None = None,
        cert_key: Path | None = None,
        ca: Path | None = None,
        crl: Path | None = None,
        server_name: str | None = None,
        cache: Path | None = None,
        compact: bool = False,
        idempotent: bool = False,
        early_data: bool = True,
    ) -> None:
        """`address` is "host:port". The rest are the options of `keyfade connect`, with its
        defaults. This reads the files, and connects to nothing."""
        if quic not in _TRANSPORTS:
            raise UsageError(f'quic must be True, False or "auto", not {quic!r}')
        transport, files = _TRANSPORTS.index(quic), (cert, cert_key, ca, crl)
        flags = (compact, idempotent, not early_data)
        self._handle = _native.client_new(
            address, server_key, transport, *files, server_name, cache, *flags
        )

    def connect(self, first_bytes: Bytes = b"", *, timeout: float | None = None) -> "Connection":
        """Opens a connection that starts with `first_bytes`, which reach the service at most once.

        After `DeliveryUnknownError` they may have arrived, and after any other `keyfade.Error` they
        have not. `timeout`, in seconds, applies to this call and to each of the connection's. It
        defaults to `socket.getdefaulttimeout()`.
        """
        timeout = socket.getdefaulttimeout() if timeout is None else timeout
        with _doubt_if_interrupted():
            handle = wait(_native.client_connect(self._handle, _copy(first_bytes), timeout))
        return Connection._opened(handle, timeout)

    def connect_async(
        self, first_bytes: Bytes = b"", *, timeout: float | None = None
    ) -> "_Connecting":
        """`connect` for asyncio. Await the result, or use it in `async with`.

        Cancelling it leaves the delivery unknown. `timeout` tells whether any data had left.
        """
        return _Connecting(self, _copy(first_bytes), timeout)

    def reload(self) -> None:
        """Reads the certificate, its key, the authorities and the revocation lists again."""
        _native.client_reload(self._handle)

    def close(self) -> None:
        """Saves what the client has learnt of its server. Its connections stay open."""
        super().close()


class _Connection(NativeObject):
    __slots__ = ("_early_data", "_timeout")
    _early_data: EarlyData
    _timeout: float | None

    def __init__(self) -> None:
        raise TypeError("a connection comes from a Client")

    @classmethod
    def _opened(cls, handle: _native.Handle, timeout: float | None) -> Self:
        made = cls._of(handle)
        made._early_data, made._timeout = _OUTCOMES[_native.connection_early_data(handle)], timeout
        return made

    @property
    def early_data(self) -> EarlyData:
        """What became of the first flight's data. Unless it was accepted, it went after the
        handshake, so never send it again yourself."""
        return self._early_data

    def settimeout(self, timeout: float | None) -> None:
        """Sets the limit for each later call, in seconds."""
        self._timeout = timeout

    def gettimeout(self) -> float | None:
        """The limit for each call, in seconds."""
        return self._timeout

    def close(self) -> None:
        """Closes the connection without waiting, and ends the calls that are waiting on it. What was
        sent goes on travelling, and the interpreter's exit waits up to 5 s for that. Only reading
        to the end confirms that the service took it."""
        super().close()

    def _read(self, size: int) -> "_native.Operation[bytes]":
        return _native.connection_read(self._handle, size, self._timeout)

    def _write(self, data: Bytes) -> "_native.Operation[bool]":
        return _native.connection_write(self._handle, _copy(data), self._timeout)

    def _shutdown(self, how: int) -> "_native.Operation[bool]":
        if how != socket.SHUT_WR:
            raise UsageError(
                "only the sending side can be shut down; close() ends a waiting recv()"
            )
        return _native.connection_shutdown(self._handle, self._timeout)


class Connection(_Connection):
    """A stream of bytes each way, used like a socket. One thread may send while another receives.

    If it breaks after any data has left, its calls raise `DeliveryUnknownError`.
    """

    __slots__ = ()

    def sendall(self, data: Bytes) -> None:
        """Sends all of `data`. After a failure or an interruption, nothing more can be sent."""
        wait(self._write(data))

    def recv(self, size: int) -> bytes:
        """Up to `size` bytes, or none once the service has closed its side. After a
        `TimeoutError`, the connection can still be used."""
        return wait(self._read(size))

    def shutdown(self, how: int = socket.SHUT_WR) -> None:
        """Ends the sending side, so that the service reads an end of file."""
        wait(self._shutdown(how))

    def makefile(self, mode: Literal["rb"] = "rb") -> io.BufferedReader:
        """A file that reads from the connection. Closing it leaves the connection open."""
        if mode != "rb":
            raise UsageError('the only mode is "rb"; send with sendall()')
        return io.BufferedReader(_Reader(self))


class AsyncConnection(_Connection):
    """`Connection` for asyncio. Cancelling `recv` loses no data."""

    __slots__ = ()

    async def sendall(self, data: Bytes) -> None:
        """See `Connection.sendall`."""
        await wait_async(self._write(data))

    async def recv(self, size: int) -> bytes:
        """See `Connection.recv`."""
        return await wait_async(self._read(size))

    async def shutdown(self, how: int = socket.SHUT_WR) -> None:
        """See `Connection.shutdown`."""
        await wait_async(self._shutdown(how))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


class _Connecting(Coroutine[Any, Any, AsyncConnection]):
    """A coroutine, so that it can be a task, and also an asynchronous context manager."""

    def __init__(self, client: Client, first_bytes: bytes, timeout: float | None) -> None:
        async def connect() -> AsyncConnection:
            with _doubt_if_interrupted():
                operation = _native.client_connect(client._handle, first_bytes, timeout)
                return AsyncConnection._opened(await wait_async(operation), timeout)

        self._coroutine = connect()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *arguments: Any) -> Any:
        return self._coroutine.throw(*arguments)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, Any, AsyncConnection]:
        return self._coroutine.__await__()

    async def __aenter__(self) -> AsyncConnection:
        self._connection = await self
        return self._connection

    async def __aexit__(self, *_: object) -> None:
        self._connection.close()


class _Reader(io.RawIOBase):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._connection.recv(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _copy(data: Bytes) -> bytes:
    """Unlike `bytes(data)`, this refuses a number."""
    return data if isinstance(data, bytes) else memoryview(data).tobytes()


@contextmanager
def _doubt_if_interrupted() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, asyncio.CancelledError) as interruption:
        interruption.add_note("keyfade: the data may or may not have been delivered")
        raise
