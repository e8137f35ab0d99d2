"""The examples in the guides run as they are printed."""

import re
import shutil
import subprocess
import sys

import pytest
from languages import JAR, ROOT, VALGRIND
from servers import serve, service, web

ADDRESS = "127.0.0.1:8443"


def blocks(guide, label):
    found = re.findall(
        rf"^```{label}\n(.*?)^```", (ROOT / "docs" / guide).read_text(), re.MULTILINE | re.DOTALL
    )
    assert found
    return found


def test_python(tmp_path):
    program = "".join(blocks("python.md", "python"))
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert "forgot" in output


def test_python_connections(tmp_path, fleet):
    for suffix in ["pem", "key"]:
        shutil.copy(fleet / f"p256.{suffix}", tmp_path / f"device.{suffix}")
    options, bodies = ["--rate", "1", "--client-ca", fleet / "root.crt"], []
    with service(web(bodies)) as upstream, serve(tmp_path / "state", upstream, *options) as address:
        program = "".join(blocks("python-connections.md", "python")).replace(ADDRESS, address)
        output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output.count("accepted") == 3 and len(bodies) == 3


def test_java(tmp_path, echo_server):
    shutil.copy(echo_server.key, tmp_path)
    jar = shutil.copy(JAR, tmp_path)
    for program in blocks("java.md", "java"):
        source = tmp_path / "Example.java"
        source.write_text(program.replace(ADDRESS, echo_server.address))
        subprocess.run(["javac", "-Xlint:all", "-Werror", "-cp", jar, source], check=True)
        subprocess.run(["java", "-ea", "-cp", f"{jar}:.", "Example"], cwd=tmp_path, check=True)
    assert echo_server.ended.get(timeout=60) == b"hello"


def test_c_client(compile_c, echo_server):
    program = compile_c(ROOT / "bindings/c/examples/connect.c", client=True)
    command = [program, echo_server.address, echo_server.key]
    assert subprocess.check_output(command, input=b"hello\n") == b"hello\n"


@pytest.mark.parametrize("static", [False, True])
def test_c(compile_c, tmp_path, static):
    source = tmp_path / "example.c"
    source.write_text(*blocks("c.md", "c"))
    subprocess.run([*([] if static else VALGRIND), compile_c(source, static=static)], check=True)


@pytest.mark.parametrize("example", ["server.c", "client.c", "connect.c"])
def test_excerpts_are_from_the_examples_that_test_c_runs(example):
    source = (ROOT / "bindings/c/examples" / example).read_text()
    assert all(excerpt in source for excerpt in blocks("c.md", f"c {example}"))
