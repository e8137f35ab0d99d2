"""Python's connections, with the real server."""

import asyncio
import os
import pickle
import queue
import signal
import socket
import ssl
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import keyfade
import pytest
from servers import dead_address, echo, serve, service

transports = pytest.mark.parametrize("quic", [False, True])


@pytest.fixture
def client(echo_server):
    return lambda **options: keyfade.Client(
        echo_server.address, **{"server_key": echo_server.key, **options}
    )


def script(echo_server, quic, body):
    start = f"import keyfade, os\nclient = keyfade.Client({echo_server.address!r}, "
    start += f"server_key={str(echo_server.key)!r}, quic={quic})\n"
    return [sys.executable, "-W", "ignore", "-c", start + textwrap.dedent(body)]


@pytest.mark.parametrize("quic", [False, True, "auto"])
def test_first_bytes_come_once_and_the_stream_goes_on(client, echo_server, quic):
    long = os.urandom(300_000)
    with client(quic=quic).connect(bytearray(b"first ")) as connection:
        assert connection.early_data == "accepted"
        with ThreadPoolExecutor() as pool:
            reply = pool.submit(connection.makefile().read)
            connection.sendall(memoryview(long))
            connection.shutdown(socket.SHUT_WR)
            assert reply.result() == b"first " + long
        assert connection.recv(10) == b""
    assert echo_server.ended.get(timeout=60) == b"first " + long


def test_without_early_data_the_bytes_follow_the_handshake(client):
    with client(early_data=False).connect(b"x") as connection:
        assert (connection.early_data, connection.recv(9)) == ("not sent", b"x")


def test_a_replaced_key_is_rejected_once_and_then_fetched(tmp_path):
    state, ended = tmp_path / "state", queue.Queue()
    with service(echo(ended)) as upstream:
        with serve(state, upstream, "--rate", "1"):
            (tmp_path / "old.pub").write_bytes((state / "server.pub").read_bytes())
        (state / "server.pub").unlink()
        with serve(state, upstream, "--rate", "2") as address:
            options = f"{address!r}, server_key={str(tmp_path / 'old.pub')!r}"
            program = f"import keyfade\nc = keyfade.Client({options}).connect(b'x')\n"
            program += "print(c.early_data, c.recv(9))"
            run = [sys.executable, "-c", program]
            outputs = [subprocess.check_output(run, text=True) for _ in range(2)]
    assert outputs == ["rejected b'x'\n", "accepted b'x'\n"]


@transports
def test_a_timeout_leaves_the_connection_usable_and_a_close_ends_a_wait(client, quic):
    connection = client(quic=quic).connect(b"")
    connection.settimeout(0.01)
    with pytest.raises(TimeoutError) as raised:
        connection.recv(1)
    assert not isinstance(raised.value, keyfade.Error)
    connection.settimeout(None)
    connection.sendall(b"ab")
    assert (connection.recv(0), connection.recv(1), connection.recv(1 << 60)) == (b"", b"a", b"b")

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(connection.recv, 1)
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        connection.close()
        with pytest.raises(keyfade.UsageError, match="closed"):
            waiting.result(60)
    with pytest.raises(keyfade.UsageError, match="closed"):
        connection.sendall(b"c")


@transports
def test_a_send_that_was_cut_short_never_looks_whole(client, echo_server, quic):
    with client(quic=quic).connect(b"") as connection:
        connection.settimeout(0.5)
        with pytest.raises(keyfade.DeliveryUnknownTimeout):
            connection.sendall(bytes(200 << 20))
        with pytest.raises(keyfade.DeliveryUnknownError, match="did not finish"):
            connection.shutdown()
    assert echo_server.ended.get(timeout=60) is None


def test_doubt_is_apart_from_not_delivered(echo_server, other_key):
    key = echo_server.key
    with pytest.raises(keyfade.NotDeliveredError, match="refused") as raised:
        keyfade.Client(dead_address(), server_key=key).connect(b"x")
    assert isinstance(raised.value, ConnectionError) and raised.value.exit_code == 1

    for address, options in [
        (dead_address(), {"server_key": key, "quic": True}),
        (echo_server.address, {"server_key": other_key}),
    ]:
        with pytest.raises(keyfade.DeliveryUnknownError, match="may or may not") as raised:
            keyfade.Client(address, **options).connect(b"x")
        assert not isinstance(raised.value, OSError) and raised.value.exit_code == 6
        assert type(pickle.loads(pickle.dumps(raised.value))) is keyfade.DeliveryUnknownError


def test_a_timeout_tells_whether_data_had_left(echo_server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = "{}:{}".format(*silent.getsockname())
        with pytest.raises(keyfade.DeliveryUnknownTimeout):
            keyfade.Client(address, server_key=echo_server.key).connect(b"x", timeout=3)
        # Without the key, the client is still trying to fetch it.
        with pytest.raises(keyfade.NotDeliveredTimeout) as raised:
            keyfade.Client(address).connect(b"x", timeout=0.1)
        assert isinstance(raised.value, TimeoutError)
        plain = keyfade.Client(
            address, server_key=echo_server.key, early_data=False, cache=tmp_path
        )
        with pytest.raises(keyfade.NotDeliveredTimeout):
            plain.connect(b"x", timeout=0.3)


def test_after_a_timeout_in_doubt_no_more_flights_leave(echo_server, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*silent.getsockname())
        client = keyfade.Client(address, server_key=echo_server.key, quic=True, cache=tmp_path)
        with pytest.raises(keyfade.DeliveryUnknownTimeout):
            client.connect(b"x", timeout=2)
        with pytest.raises(keyfade.NotDeliveredTimeout):
            client.connect(b"x", timeout=0.3)


def test_a_dead_service_is_not_delivered(tmp_path):
    with serve(tmp_path, dead_address(), "--rate", "1") as address:
        client = keyfade.Client(address, server_key=tmp_path / "server.pub")
        with pytest.raises(keyfade.NotDeliveredError, match="refused"):
            client.connect(b"x").recv(1)


def test_bad_arguments(client, tmp_path):
    (tmp_path / "key").write_text("hello")
    with pytest.raises(keyfade.DamagedError, match="server.pub"):
        client(server_key=tmp_path / "key")
    with pytest.raises(keyfade.OtherError, match="absent"):
        client(ca=tmp_path / "absent")
    for options in [{"quic": "yes"}, {"cert": "a.pem"}, {"cache": ""}]:
        with pytest.raises(keyfade.UsageError):
            client(**options)
    with pytest.raises(keyfade.UsageError, match="HOST:PORT"):
        keyfade.Client("localhost")
    for timeout in [-1, float("nan")]:
        with pytest.raises(ValueError, match="timeout"):
            client().connect(b"", timeout=timeout)
    for first in ["text", 7]:
        with pytest.raises(TypeError):
            client().connect(first)
    with client() as closed:
        pass
    with pytest.raises(keyfade.UsageError, match="closed"):
        closed.connect(b"")


@transports
def test_what_was_sent_is_delivered_although_the_program_ends(echo_server, quic):
    body = """
        with client.connect(b"a") as connection:
            connection.sendall(b"b" * 30_000)
    """
    subprocess.run(script(echo_server, quic, body), check=True, timeout=120)
    assert echo_server.ended.get(timeout=60) == b"a" + b"b" * 30_000


def test_ctrl_c_interrupts_a_wait(echo_server):
    body = """
        connection = client.connect(b"")
        try:
            print("waiting", flush=True)
            connection.recv(1)
        except KeyboardInterrupt:
            connection.sendall(b"x")
            print(connection.recv(1))
    """
    body = "import signal; signal.signal(2, signal.default_int_handler)" + textwrap.dedent(body)
    process = subprocess.Popen(script(echo_server, False, body), stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "waiting\n"
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=120)[0], process.returncode) == ("b'x'\n", 0)


@transports
def test_a_child_uses_the_client_and_leaves_its_parents_connection_alone(echo_server, quic):
    body = """
        connection = client.connect(b"1")
        assert connection.recv(1) == b"1"
        if os.fork() == 0:
            try:
                connection.recv(1)
            except keyfade.UsageError as error:
                connection.close()
                with client.connect(b"2") as own:
                    print("forked" in str(error), own.early_data, own.recv(1))
        else:
            assert os.wait()[1] == 0
            connection.sendall(b"3")
            print(connection.recv(1))
    """
    output = subprocess.check_output(script(echo_server, quic, body), text=True, timeout=120)
    assert output == "True accepted b'2'\nb'3'\n"


def test_it_works_beside_the_ssl_module(client, echo_server):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with client().connect(b"ours") as ours:
        plain = socket.create_connection(echo_server.address.split(":"))
        with context.wrap_socket(plain, server_hostname="localhost") as theirs:
            theirs.sendall(b"theirs")
            assert (theirs.recv(9), ours.recv(9)) == (b"theirs", b"ours")


@transports
def test_asyncio(client, quic):
    shared = client(quic=quic)

    async def exchange(number):
        async with shared.connect_async(b"%d " % number) as connection:
            await connection.sendall(b"more")
            await connection.shutdown()
            reply = b""
            while part := await connection.recv(100):
                reply += part
            return reply

    async def main():
        replies = await asyncio.gather(*map(exchange, range(20)))
        assert replies == [b"%d more" % number for number in range(20)]
        with await asyncio.create_task(shared.connect_async()) as connection:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(connection.recv(1), 0.01)
            await connection.sendall(b"kept")
            assert await connection.recv(4) == b"kept"

    asyncio.run(main())
