"""httpx transports that put each request in the first flight of a connection of its own.

Every request goes to the client's server, whatever its URL. The URL gives the path and the Host
header. `response.extensions["early_data"]` says what became of the first flight.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, closing, contextmanager

import h11
import httpx

from ._connections import AsyncConnection, Client, Connection
from ._errors import DeliveryUnknownError, Error, NotDeliveredError

__all__ = ["AsyncTransport", "DeliveryUnknown", "NotDelivered", "Transport"]

# A first flight holds no more, so the rest of a longer body is streamed.
_FLIGHT_LEN = 16_384
_READ_LEN = 65_536
# Marks a request that the service has answered, and so any that follows from its redirect.
_ANSWERED = "keyfade_answered"


class NotDelivered(httpx.ConnectError, NotDeliveredError):
    """The service did not get the request, so it is safe to send again."""


class DeliveryUnknown(httpx.TransportError, DeliveryUnknownError):
    """The request has left and no response came. The service may or may not have got it."""


class _NotDeliveredTimeout(NotDelivered, httpx.ConnectTimeout):
    pass


class _DeliveryUnknownTimeout(DeliveryUnknown, httpx.ReadTimeout):
    pass


class Transport(httpx.BaseTransport):
    """For `httpx.Client(transport=...)`. Closing it leaves `client` open."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        assert isinstance(request.stream, httpx.SyncByteStream)
        with _http_errors(request) as exchange, ExitStack() as on_failure:
            body, first = iter(request.stream), exchange.head()
            while len(first) < _FLIGHT_LEN and not exchange.is_encoded:
                first += exchange.encode(next(body, None))
            connection = self._client.connect(first, timeout=exchange.timeouts.get("connect"))
            on_failure.enter_context(connection)
            exchange.has_left = True
            connection.settimeout(exchange.timeouts.get("write"))
            while not exchange.is_encoded:
                connection.sendall(exchange.encode(next(body, None)))
            connection.settimeout(exchange.timeouts.get("read"))
            while (head := exchange.response_head()) is None:
                exchange.parser.receive_data(connection.recv(_READ_LEN))
            on_failure.pop_all()
            return _response(head, _Body(exchange, connection), connection)


class AsyncTransport(httpx.AsyncBaseTransport):
    """For `httpx.AsyncClient(transport=...)`, under asyncio. Closing it leaves `client` open."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        assert isinstance(request.stream, httpx.AsyncByteStream)
        with _http_errors(request) as exchange, ExitStack() as on_failure:
            body, first = aiter(request.stream), exchange.head()
            while len(first) < _FLIGHT_LEN and not exchange.is_encoded:
                first += exchange.encode(await anext(body, None))
            timeout = exchange.timeouts.get("connect")
            connection = await self._client.connect_async(first, timeout=timeout)
            on_failure.enter_context(connection)
            exchange.has_left = True
            connection.settimeout(exchange.timeouts.get("write"))
            while not exchange.is_encoded:
                await connection.sendall(exchange.encode(await anext(body, None)))
            connection.settimeout(exchange.timeouts.get("read"))
            while (head := exchange.response_head()) is None:
                exchange.parser.receive_data(await connection.recv(_READ_LEN))
            on_failure.pop_all()
            return _response(head, _AsyncBody(exchange, connection), connection)


class _Exchange:
    """One request and its response in HTTP/1.1, without I/O."""

    def __init__(self, request: httpx.Request) -> None:
        self.request, self.parser = request, h11.Connection(h11.CLIENT)
        self.timeouts: dict[str, float | None] = request.extensions.get("timeout", {})
        self.has_left = self.is_encoded = self.is_read = False

    def head(self) -> bytes:
        request = self.request
        headers = [pair for pair in request.headers.raw if pair[0].lower() != b"connection"]
        headers.append((b"Connection", b"close"))
        head = h11.Request(method=request.method, target=request.url.raw_path, headers=headers)
        return self.parser.send(head)

    def encode(self, part: bytes | None) -> bytes:
        """The next part of the request's body, or its end."""
        self.is_encoded = part is None
        if part is None:
            return self.parser.send(h11.EndOfMessage())
        # An empty chunk would end the body.
        return self.parser.send(h11.Data(part)) if part else b""

    def response_head(self) -> h11.Response | None:
        while isinstance(event := self.parser.next_event(), h11.InformationalResponse):
            pass
        if event is h11.NEED_DATA:
            return None
        if not isinstance(event, h11.Response):
            raise httpx.RemoteProtocolError("the service switched protocols; use Client.connect")
        # httpx gives the same extensions to the request that follows a redirect.
        self.request.extensions = {**self.request.extensions, _ANSWERED: True}
        return event

    def response_parts(self) -> Iterator[bytes]:
        """As much of the response's body as has arrived."""
        while isinstance(event := self.parser.next_event(), h11.Data):
            yield bytes(event.data)
        self.is_read = event is not h11.NEED_DATA


class _Body(httpx.SyncByteStream):
    def __init__(self, exchange: _Exchange, connection: Connection) -> None:
        self._exchange, self._connection = exchange, connection

    def __iter__(self) -> Iterator[bytes]:
        with _body_errors(), closing(self._connection):
            while True:
                yield from self._exchange.response_parts()
                if self._exchange.is_read:
                    return
                self._exchange.parser.receive_data(self._connection.recv(_READ_LEN))

    def close(self) -> None:
        self._connection.close()


class _AsyncBody(httpx.AsyncByteStream):
    def __init__(self, exchange: _Exchange, connection: AsyncConnection) -> None:
        self._exchange, self._connection = exchange, connection

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _body_errors(), closing(self._connection):
            while True:
                for part in self._exchange.response_parts():
                    yield part
                if self._exchange.is_read:
                    return
                self._exchange.parser.receive_data(await self._connection.recv(_READ_LEN))

    async def aclose(self) -> None:
        self._connection.close()


def _response(
    head: h11.Response, body: _Body | _AsyncBody, connection: Connection | AsyncConnection
) -> httpx.Response:
    extensions = {
        "http_version": b"HTTP/" + head.http_version,
        "reason_phrase": head.reason,
        "early_data": connection.early_data,
    }
    headers = head.headers.raw_items()
    return httpx.Response(head.status_code, headers=headers, stream=body, extensions=extensions)


@contextmanager
def _http_errors(request: httpx.Request) -> Iterator[_Exchange]:
    """Gives httpx's kind of exception for a failure before the response's head."""
    exchange = _Exchange(request)
    try:
        yield exchange
    except NotDeliveredError as error:
        if _ANSWERED in request.extensions:
            raise DeliveryUnknown(
                "the service answered once, and then could not be reached"
            ) from error
        kind = _NotDeliveredTimeout if isinstance(error, TimeoutError) else NotDelivered
        raise kind(str(error)) from error
    except (Error, TimeoutError, h11.ProtocolError) as error:
        doubt = _DeliveryUnknownTimeout if isinstance(error, TimeoutError) else DeliveryUnknown
        if isinstance(error, DeliveryUnknownError):
            raise doubt(str(error)) from error
        if exchange.has_left:
            raise doubt(f"the request may or may not have been delivered ({error})") from error
        if isinstance(error, h11.ProtocolError):
            raise httpx.LocalProtocolError(str(error)) from error
        raise


@contextmanager
def _body_errors() -> Iterator[None]:
    """The service has begun to answer, so the request's delivery is no longer in doubt."""
    try:
        yield
    except TimeoutError as error:
        raise httpx.ReadTimeout("the rest of the response did not arrive in time") from error
    except Error as error:
        raise httpx.ReadError("the connection broke during the response") from error
    except h11.ProtocolError as error:
        raise httpx.RemoteProtocolError(str(error)) from error
