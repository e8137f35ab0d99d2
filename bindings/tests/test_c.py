"""The C tests and the example pair, under valgrind, with each other and with the command."""

import re
import signal
import socketserver
import subprocess
import threading
from contextlib import contextmanager

import pytest
from languages import BUILT, ROOT, VALGRIND

C = ROOT / "bindings/c"
KEYFADE = ROOT / "target/debug/keyfade"
LONG = "0123456789" * 2000


def run(*command, **options):
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=False, **options
    )
    assert result.returncode == 0, result.stderr
    return result


@contextmanager
def server(*command):
    """Yields the address that it listens on. It must end cleanly when told to."""
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        addresses = (re.search(r"listening on (127[\d.:]+\d)", line) for line in process.stderr)
        yield next(found[1] for found in addresses if found)
    finally:
        process.send_signal(signal.SIGTERM)
        errors = process.communicate(timeout=120)[1]
        print(errors)
    assert process.returncode == 0, errors


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """Two self-signed certificates, each followed by its key."""
    files = [tmp_path_factory.mktemp("pem") / "file.pem" for _ in range(4)]
    request = ["req", "-x509", "-nodes", "-subj", "/CN=localhost"]
    request += ["-addext", "subjectAltName=DNS:localhost,DNS:*.wild.test"]
    kinds = [["ed25519"], ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"]]
    for kind, (certificate, key) in zip(kinds, [files[:2], files[2:]], strict=True):
        run("openssl", *request, "-newkey", *kind, "-out", certificate, "-keyout", key)
    return files


@pytest.fixture
def echo_service():
    class Echo(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(self.rfile.read())

    with socketserver.TCPServer(("127.0.0.1", 0), Echo) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        yield "{}:{}".format(*service.server_address)
        service.shutdown()


def test_the_library_links_no_openssl_and_exports_what_the_header_declares():
    library = BUILT / "c/lib/libkeyfade.so"
    assert not re.search("libssl|libcrypto", run("ldd", library).stdout)
    exported = run("nm", "-D", "--defined-only", "-j", library).stdout.split()
    declared = re.findall(
        r"^\w.*\b(keyfade_\w+)\(", (C / "include/keyfade.h").read_text(), re.MULTILINE
    )
    assert sorted(exported) == sorted(declared)


def test_api(compile_c):
    run(*VALGRIND, compile_c(C / "tests/api.c"))


@pytest.mark.parametrize("openssl", ["system", "bundled"])
def test_glue(compile_c, certificates, tmp_path, openssl):
    valgrind = VALGRIND if openssl == "system" else []
    run(*valgrind, compile_c(C / "tests/glue.c", openssl), *certificates, cwd=tmp_path)


@pytest.mark.parametrize("openssl", ["system", "bundled"])
def test_the_example_client_talks_to_keyfade_serve(compile_c, echo_service, tmp_path, openssl):
    client = [*VALGRIND, compile_c(C / "examples/client.c", openssl)]
    serve = [KEYFADE, "serve", "--listen", "127.0.0.1:0", "--to", echo_service, "--state", tmp_path]
    serve += ["--alpn", "echo", "--clearance-window", "60s", "--epoch", "10m"]
    with server(*serve, "--rate", "0.1") as address:
        result = run(*client, address, tmp_path / "server.pub", "one", LONG)
    assert (result.stdout, result.stderr) == ("one" + LONG, "early data accepted\n" * 2)

    # Another size means another key: the first flight is cleared, and the client fetches that key.
    old_key = (tmp_path / "server.pub").rename(tmp_path / "old.pub")
    with server(*serve, "--rate", "0.2") as address:
        result = run(*client, address, old_key, "one", "two")
    assert (result.stdout, result.stderr) == (
        "onetwo",
        "sent after the handshake\nearly data accepted\n",
    )


def test_the_example_server_talks_to_every_kind_of_client(compile_c, certificates, tmp_path):
    program, key = compile_c(C / "examples/server.c", "bundled"), tmp_path / "state/server.pub"
    client = compile_c(C / "examples/client.c", "system")
    with server(*VALGRIND, program, "0", key.parent, *certificates[:2]) as address:
        result = run(client, address, key, "from C")
        assert (result.stdout, result.stderr) == ("from C", "early data accepted\n")

        # With the key and its pin, then with a key that is fetched under the certificate.
        fetch = ["--ca", certificates[0], "--server-name", "localhost"]
        for trust in [["--server-key", key], fetch]:
            (tmp_path / "input").write_text(LONG)
            with open(tmp_path / "input") as data:
                result = run(KEYFADE, "connect", address, "--cache", tmp_path, *trust, stdin=data)
            assert result.stdout == LONG and "early data accepted" in result.stderr

        stock = ["openssl", "s_client", "-connect", address]
        assert "TLSv1.2" in run(*stock, "-tls1_2", input="").stdout

        # A stock client cannot ask for clearance, so a replay must not get a handshake.
        run(KEYFADE, "ticket", "--server-key", key, "-o", tmp_path / "ticket")
        stock += ["-psk_session", tmp_path / "ticket/session.pem", "-early_data", certificates[0]]
        stock += ["-psk_identity", (tmp_path / "ticket/identity").read_text().strip()]
        assert "Early data was accepted" in run(*stock, input="").stdout
        replay = subprocess.run(stock, input="", capture_output=True, text=True, check=False)
        assert replay.returncode != 0 and "alert handshake failure" in replay.stderr
