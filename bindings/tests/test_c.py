"""The C tests and the example pair, under valgrind, with each other and with the command."""

import os
import re
import socketserver
import subprocess
import threading

import pytest
from authorities import ACCEPTED, REFUSED
from languages import BUILT, ROOT, VALGRIND
from servers import KEYFADE, dead_address, server

C = ROOT / "bindings/c"
RELEASE = "71176568ccf644e8ffe773e8d37a2919ab4eca5e"
EARLY, LATE = "early data accepted\n", "sent after the handshake\n"
LONG = "0123456789" * 2000


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stderr
    return result


def attempt(*command, **options):
    return subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=False, **options
    )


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
def requests():
    """What each connection to the echo service has brought."""
    return []


@pytest.fixture
def echo_service(requests):
    class Echo(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.read())
            self.wfile.write(requests[-1])

    with socketserver.TCPServer(("127.0.0.1", 0), Echo) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        yield "{}:{}".format(*service.server_address)
        service.shutdown()


@pytest.mark.parametrize("name", ["keyfade", "keyfade_net"])
def test_a_library_links_no_openssl_and_exports_what_its_header_declares(name):
    library = BUILT / f"c/lib/lib{name}.so"
    assert not re.search("libssl|libcrypto", run("ldd", library).stdout)
    exported = run("nm", "-D", "--defined-only", "-j", library).stdout.split()
    header = (C / f"include/{name}.h").read_text()
    assert sorted(exported) == sorted(re.findall(r"^\w.*\b(keyfade_\w+)\(", header, re.MULTILINE))


def test_the_static_library_has_no_openssl_inside():
    assert b"SSL_CTX_new" not in (BUILT / "c/lib/libkeyfade.a").read_bytes()


def test_the_client_library_beside_the_other_and_the_systems_openssl(
    compile_c, echo_server, other_key
):
    program = compile_c(C / "tests/net.c", "system", client=True)
    run(program, echo_server.address, echo_server.key, other_key, dead_address())
    assert [echo_server.ended.get(timeout=60) for _ in range(2)] == [b"first more"] * 2


def test_api(compile_c):
    run(*VALGRIND, compile_c(C / "tests/api.c"))


@pytest.mark.parametrize("openssl", ["system", "bundled"])
def test_glue(compile_c, certificates, tmp_path, openssl):
    valgrind = VALGRIND if openssl == "system" else []
    run(*valgrind, compile_c(C / "tests/glue.c", openssl), *certificates, cwd=tmp_path)


@pytest.mark.parametrize("openssl", ["system", "bundled"])
def test_client_certificates(compile_c, certificates, fleet, tmp_path, openssl):
    valgrind = VALGRIND if openssl == "system" else []
    program = compile_c(C / "tests/identity.c", openssl)
    run(*valgrind, program, fleet, *certificates, cwd=tmp_path)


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
        replay = attempt(*stock, input="")
        assert replay.returncode != 0 and "alert handshake failure" in replay.stderr


def with_certificate(fleet, name):
    """The environment in which the example client has this certificate, if any."""
    return {**os.environ, "CLIENT_PEM": str(fleet / f"{name}.pem")} if name else None


def certificate_flags(fleet, name):
    return ["--cert", fleet / f"{name}.pem", "--cert-key", fleet / f"{name}.key"] if name else []


@pytest.mark.parametrize("openssl", ["system", "bundled"])
def test_the_example_client_proves_itself_to_keyfade_serve(
    compile_c, echo_service, requests, fleet, tmp_path, openssl
):
    client, key = compile_c(C / "examples/client.c", openssl), tmp_path / "server.pub"
    serve = [KEYFADE, "serve", "--listen", "127.0.0.1:0", "--to", echo_service, "--state", tmp_path]
    serve += ["--alpn", "echo", "--clearance-window", "60s", "--epoch", "10m"]

    # A server that asks for no certificates takes the proof off the stream.
    with server(*serve, "--rate", "0.1") as address:
        result = run(client, address, key, "one", "two", env=with_certificate(fleet, "p256"))
    assert (result.stdout, result.stderr) == ("onetwo", EARLY * 2)

    old_key = key.rename(tmp_path / "old.pub")
    serve += ["--client-ca", fleet / "root.crt", "--crl", fleet / "lists.crl", "--allow", "*.fleet"]
    with server(*serve, "--rate", "0.2") as address:
        # A flight for the retired key is cleared, and the refresh that follows needs a proof too.
        for name in ACCEPTED:
            result = run(client, address, old_key, LONG, LONG, env=with_certificate(fleet, name))
            assert (result.stdout, result.stderr) == (LONG * 2, LATE + EARLY), name

        requests.clear()
        for name, cause in REFUSED.items():
            for used in [key, old_key]:
                result = attempt(client, address, used, LONG, env=with_certificate(fleet, name))
                assert result.returncode == 1 and cause in result.stderr, name
        assert not requests


def test_the_example_server_requires_certificates(compile_c, certificates, fleet, tmp_path):
    program, key = compile_c(C / "examples/server.c", "bundled"), tmp_path / "state/server.pub"
    serve = [*VALGRIND, program, "0", key.parent, *certificates[:2], fleet / "root.crt", "*.fleet"]
    (tmp_path / "input").write_text(LONG)
    log = []
    with server(*serve, log=log) as address:

        def connect(name, *flags):
            command = [KEYFADE, "connect", address, "--server-key", key, *flags]
            command += ["--cache", tmp_path / f"cache-{name}", *certificate_flags(fleet, name)]
            with open(tmp_path / "input") as data:
                return attempt(*command, stdin=data)

        for name in ACCEPTED:
            early, late = connect(name), connect(name, "--no-early-data")
            assert early.stdout == late.stdout == LONG, early.stderr + late.stderr
            assert "early data accepted" in early.stderr

        # The example reads no revocation lists.
        for name in REFUSED.keys() - {"revoked"}:
            for result in [connect(name), connect(name, "--no-early-data")]:
                assert (result.returncode, result.stdout) == (1, ""), result.stderr
                assert REFUSED[name] in result.stderr

        stock = ["openssl", "s_client", "-connect", address]
        run(*stock, "-cert", fleet / "rsa.pem", input="")
        run(KEYFADE, "ticket", "--server-key", key, "-o", tmp_path / "ticket")
        stock += ["-psk_session", tmp_path / "ticket/session.pem"]
        stock += ["-psk_identity", (tmp_path / "ticket/identity").read_text().strip()]
        for flags in [[], ["-early_data", certificates[0]]]:
            assert "alert handshake failure" in attempt(*stock, *flags, input="").stderr

    served = [line.removeprefix("serving ") for line in log if line.startswith("serving ")]
    assert served == [f"{name}.fleet" for name in ACCEPTED for _ in range(2)] + ["rsa.fleet"]


def test_the_released_glue_works_with_this_library(compile_c, certificates, fleet, tmp_path):
    archive = tmp_path / "release.tar"
    if attempt("git", "archive", "-o", archive, RELEASE, "bindings/c", cwd=ROOT).returncode:
        pytest.skip("this checkout lacks the released commit")
    run("tar", "-xf", archive, cwd=tmp_path)
    old = tmp_path / "bindings/c"
    old_client = compile_c(old / "examples/client.c", "system", glue=old)
    new_client = compile_c(C / "examples/client.c", "system")
    for glue in [old, None]:
        program = compile_c((glue or C) / "examples/server.c", "system", glue=glue)
        key = tmp_path / ("old" if glue else "new") / "server.pub"
        with server(program, "0", key.parent, *certificates[:2]) as address:
            for client in [old_client, new_client]:
                result = run(client, address, key, "one", "two")
                assert (result.stdout, result.stderr) == ("onetwo", EARLY * 2)

            # The released server would take a proof for data, so it gets none.
            result = run(new_client, address, key, "one", env=with_certificate(fleet, "p256"))
            assert (result.stdout, result.stderr) == ("one", LATE if glue else EARLY)
