import os
import shlex
import subprocess

import pytest
from languages import BUILT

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

    def build(source, openssl=None, static=False, glue=None):
        flags = pkg_config("--cflags", "--libs", "--static", "keyfade")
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
