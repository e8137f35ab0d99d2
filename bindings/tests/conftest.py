import os
import queue
import shlex
import subprocess
from types import SimpleNamespace

import pytest
from authorities import make_fleet
from languages import BUILT
from servers import dead_address, echo, serve, service

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


def pkg_config(*arguments):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(BUILT / "c/lib/pkgconfig")}
    return shlex.split(
        subprocess.check_output(["pkg-config", *arguments], env=environment, text=True)
    )


@pytest.fixture(scope="session")
def compile_c(tmp_path_factory):
    """Builds a program against the installed library. `openssl` is "system", or "bundled" for the
    static one in OPENSSL_DIR. `glue` is another copy of bindings/c to take the glue from."""

    def build(source, openssl=None, static=False, glue=None, client=False):
        flags = pkg_config("--cflags", "--libs", "--static", "keyfade", *["keyfade-net"] * client)
        if static:
            flags[flags.index("-lkeyfade")] = "-l:libkeyfade.a"
        if glue:
            flags = [f"-I{glue}/include", glue / "openssl/keyfade_openssl.c", *flags]
        elif openssl:
            flags = pkg_config("--variable=openssl_glue", "keyfade") + flags
        if openssl == "system":
            flags += pkg_config("--cflags", "--libs", "openssl")
        if openssl == "bundled":
            prefix = os.environ["OPENSSL_DIR"]
            flags += [f"-I{prefix}/include", f"{prefix}/lib/libssl.a", f"{prefix}/lib/libcrypto.a"]
        program = tmp_path_factory.mktemp("c") / source.stem
        rpath = [] if static else [f"-Wl,-rpath,{BUILT}/c/lib"]
        subprocess.run(
            ["cc", "-g", "-O1", *WARNINGS, source, *flags, *rpath, "-o", program], check=True
        )
        return program

    return build


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    return make_fleet(tmp_path_factory.mktemp("fleet"))


@pytest.fixture
def echo_server(tmp_path_factory):
    """A server in front of an echo service: its address, its server.pub, and the service's queue."""
    state, ended = tmp_path_factory.mktemp("state"), queue.Queue()
    with service(echo(ended)) as upstream, serve(state, upstream, "--rate", "3") as address:
        yield SimpleNamespace(address=address, key=state / "server.pub", ended=ended)


@pytest.fixture(scope="session")
def other_key(tmp_path_factory):
    """The server.pub of a server that is not running."""
    state = tmp_path_factory.mktemp("other")
    with serve(state, dead_address(), "--rate", "1"):
        return state / "server.pub"
