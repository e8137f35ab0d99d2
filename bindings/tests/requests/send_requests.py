"""The twin of requests.rs."""

import sys
import time

import keyfade

address, key, transport, count = sys.argv[1:]
client = keyfade.Client(address, server_key=key, quic=transport == "quic")
for _ in range(int(count)):
    start = time.perf_counter_ns()
    with client.connect(b"ping\n") as connection:
        assert connection.recv(5) == b"ping\n"
        print(time.perf_counter_ns() - start)
