"""The jar's connections, with the real server. Its other tests need no server, and are Maven's."""

import subprocess

from languages import BUILT, JAR
from servers import dead_address


def test_connections(echo_server, other_key):
    arguments = [echo_server.address, echo_server.key, other_key, dead_address()]
    java = ["java", "-ea", "-Xcheck:jni", "-cp", f"{JAR}:{BUILT / 'classes'}"]
    subprocess.run([*java, "Connections", *arguments], check=True, timeout=300)
    brought = [echo_server.ended.get(timeout=60) for _ in range(7)]
    assert sorted(brought) == [b""] * 3 + [b"\1"] + [b"first more\xff"] * 3
