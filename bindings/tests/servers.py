"""Real servers on loopback, the services behind them, and a network that the test controls."""

import re
import signal
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

from languages import ROOT

KEYFADE = ROOT / "target/debug/keyfade"


@contextmanager
def server(*command, log=None):
    """Yields the address that it listens on. It must end cleanly when told to, and the rest of its
    standard error is then added to `log`."""
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        addresses = (re.search(r"listening on (127[\d.:]+\d)", line) for line in process.stderr)
        yield next(found[1] for found in addresses if found)
    finally:
        process.send_signal(signal.SIGTERM)
        errors = process.communicate(timeout=120)[1]
        print(errors)
    if log is not None:
        log += errors.splitlines()
    assert process.returncode == 0, errors


@contextmanager
def serve(state, upstream, *options, program=KEYFADE):
    """`keyfade serve` over TCP and QUIC, once its key is published."""
    places = ["--listen", "127.0.0.1:0", "--to", upstream, "--state", state]
    with server(program, "serve", "--quic", "--drain", "1s", *places, *options) as address:
        while not (state / "server.pub").exists():
            threading.Event().wait(0.01)
        yield address


@contextmanager
def service(handler):
    class Service(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 128

        def handle_error(self, *_):
            """Tests break connections on purpose."""

    with Service(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield "{}:{}".format(*running.server_address)
        running.shutdown()


def echo(ended):
    """Sends back each byte at once. What a connection brought is put in the queue `ended`, or None
    if it was reset."""

    class Echo(socketserver.BaseRequestHandler):
        def handle(self):
            parts, whole = [], None
            with suppress(ConnectionError):
                while part := self.request.recv(1 << 16):
                    parts.append(part)
                    self.request.sendall(part)
                whole = b"".join(parts)
            ended.put(whole)

    return Echo


def web(bodies):
    """Answers each request with its body, which is also added to `bodies`. /silent gets no answer,
    /close a closed connection, and /cut half an answer. /early is refused before its body is read,
    /moved is redirected, and /switch changes the protocol."""

    class Web(BaseHTTPRequestHandler):
        def do_POST(self):
            heads = {
                "/early": b"413 Too Large\r\nContent-Length: 0",
                "/moved": b"303 See Other\r\nLocation: /\r\nContent-Length: 0",
                "/switch": b"101 Switching Protocols\r\nUpgrade: other",
            }
            if self.path in heads:
                self.wfile.write(b"HTTP/1.1 %s\r\n\r\n" % heads[self.path])
                return
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if "Transfer-Encoding" in self.headers:
                while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
                    body += chunk
            bodies.append(body)
            if self.path == "/silent":
                self.rfile.read()
            elif self.path != "/close":
                length = len(body) + (self.path == "/cut")
                self.wfile.write(
                    b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (length, body)
                )

        do_GET = do_POST

    return Web


def dead_address():
    """A port on which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return "{}:{}".format(*unused.getsockname())


class UdpRelay:
    """Stands between one client and the server, and does only what it is told."""

    def __init__(self, target):
        host, port = target.split(":")
        self.target = (host, int(port))
        self.front = socket.socket(type=socket.SOCK_DGRAM)
        self.front.bind(("127.0.0.1", 0))
        self.address = "{}:{}".format(*self.front.getsockname())

    def first_burst(self):
        """The datagrams that a client sends before it has any answer, and its address."""
        self.front.settimeout(60)
        datagram, client = self.front.recvfrom(2000)
        burst = [datagram]
        self.front.settimeout(0.3)
        with suppress(TimeoutError):
            while True:
                burst.append(self.front.recv(2000))
        return burst, client

    def deliver(self, burst):
        """Sends the burst to the server from a new socket, on which the answers then arrive."""
        back = socket.socket(type=socket.SOCK_DGRAM)
        back.connect(self.target)
        for datagram in burst:
            back.send(datagram)
        return back

    def answer(self, back, client, until):
        """Passes the server's answers on, and nothing from the client, until `until()` holds."""
        back.settimeout(0.05)
        while not until():
            with suppress(TimeoutError):
                self.front.sendto(back.recv(2000), client)
