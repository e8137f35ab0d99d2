"""Prints what each binding adds to a request on loopback: a new connection, five bytes in its first
flight, and their echo. Its argument is the `keyfade` that serves."""

import os
import queue
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from languages import BUILT, JAR, ROOT
from servers import echo, serve, service

# The languages take turns, so that a slow spell of the machine falls on all of them.
ROUNDS = 5
# The first of each run's requests build tables, and warm Java's compiler.
WARM_UP, REQUESTS = 60, 200
PROGRAMS = {
    "rust": [BUILT / "requests-rust"],
    "c": [BUILT / "requests-c"],
    "java": ["java", "-cp", f"{JAR}:{BUILT / 'classes'}", "Requests"],
    "python": [sys.executable, ROOT / "bindings/tests/requests/send_requests.py"],
}

with tempfile.TemporaryDirectory() as directory, service(echo(queue.Queue())) as upstream:
    state, os.environ["XDG_CACHE_HOME"] = Path(directory, "state"), directory
    with serve(state, upstream, "--rate", "400", program=sys.argv[1]) as address:
        for transport in ["tcp", "quic"]:
            times = {language: [] for language in PROGRAMS}
            for language in [*PROGRAMS] * ROUNDS:
                arguments = [address, state / "server.pub", transport, str(WARM_UP + REQUESTS)]
                output = subprocess.check_output([*PROGRAMS[language], *arguments], text=True)
                times[language] += [int(time) / 1e6 for time in output.split()[WARM_UP:]]
            rust = median(times.pop("rust"))
            extras = (f"{language} {median(own) - rust:+.2f}" for language, own in times.items())
            print(f"{transport}, median ms: rust {rust:.2f};", ", ".join(extras))
