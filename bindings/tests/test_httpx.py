"""Whole HTTP requests in the first flight."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import keyfade
import pytest
from keyfade.httpx import AsyncTransport, DeliveryUnknown, NotDelivered, Transport
from servers import UdpRelay, dead_address, serve, service, web


@pytest.fixture
def site(tmp_path, fleet):
    bodies, options = [], ["--rate", "2", "--client-ca", fleet / "root.crt"]
    with service(web(bodies)) as upstream, serve(tmp_path, upstream, *options) as address:

        def client(address=address, name="p256", quic=True):
            files = {"cert": fleet / f"{name}.pem", "cert_key": fleet / f"{name}.key"}
            return keyfade.Client(address, server_key=tmp_path / "server.pub", quic=quic, **files)

        yield SimpleNamespace(address=address, bodies=bodies, client=client)


def post(client, path="/", **options):
    with httpx.Client(transport=Transport(client), timeout=options.pop("timeout", 60)) as http:
        return http.post(f"http://service{path}", **options)


def post_async(client, path="/", **options):
    async def parts(chunks):
        for chunk in chunks:
            yield chunk

    async def send():
        if not isinstance(options["content"], bytes):
            options["content"] = parts(options["content"])
        timeout = options.pop("timeout", 60)
        async with httpx.AsyncClient(transport=AsyncTransport(client), timeout=timeout) as http:
            return await http.post(f"http://service{path}", **options)

    return asyncio.run(send())


both = pytest.mark.parametrize("send", [post, post_async])


@both
def test_a_post_with_a_certificate_takes_one_quic_round_trip(site, send):
    relay = UdpRelay(site.address)
    with ThreadPoolExecutor() as pool:
        response = pool.submit(send, site.client(relay.address), content=b"21.5")
        # The server hears only what the client sent before it had any answer.
        burst, client = relay.first_burst()
        relay.answer(relay.deliver(burst), client, until=response.done)
    assert (response.result().content, site.bodies) == (b"21.5", [b"21.5"])
    assert response.result().extensions["early_data"] == "accepted"


@both
def test_a_replayed_flight_raises_doubt_and_is_delivered_once(site, send):
    front = UdpRelay(site.address)
    with ThreadPoolExecutor() as pool:
        response = pool.submit(send, site.client(front.address), content=b"pay 5")
        burst, client = front.first_burst()
        # The network's copy comes first. Its sender cannot go on, and the server gives it up.
        with front.deliver(burst):
            while not site.bodies and not response.done():
                threading.Event().wait(0.01)
        front.answer(front.deliver(burst), client, until=response.done)
    assert isinstance(response.exception(), keyfade.DeliveryUnknownError)
    assert isinstance(response.exception(), DeliveryUnknown)
    assert site.bodies == [b"pay 5"]


@both
def test_long_and_streamed_bodies(site, send):
    long, client = os.urandom(200_000), site.client()
    assert send(client, content=long).content == long
    assert send(client, content=iter([b"a", b"", long, b"z"])).content == b"a" + long + b"z"


@both
def test_each_failure_says_whether_the_request_may_have_arrived(site, send):
    for client in [site.client(dead_address(), quic=False), site.client(name="expired")]:
        with pytest.raises(NotDelivered) as raised:
            send(client, content=b"0")
        assert isinstance(raised.value, httpx.ConnectError)
    client = site.client()
    with pytest.raises(httpx.LocalProtocolError):
        send(client, content=b"0", headers={"X": "a\r\nInjected: b"})
    assert site.bodies == []

    with pytest.raises(DeliveryUnknown):
        send(client, "/close", content=b"1")
    with pytest.raises(DeliveryUnknown) as raised:
        send(client, "/silent", content=b"2", timeout=httpx.Timeout(60, read=0.5))
    assert isinstance(raised.value, httpx.ReadTimeout)
    with pytest.raises(httpx.RemoteProtocolError):
        send(client, "/cut", content=b"3")
    assert sorted(site.bodies) == [b"1", b"2", b"3"]


@both
def test_an_unfinished_upload_is_in_doubt_and_a_change_of_protocol_is_an_error(site, send):
    client = site.client(quic=False)
    with pytest.raises(DeliveryUnknown):
        send(client, "/early", content=bytes(50 << 20))
    with pytest.raises(httpx.RemoteProtocolError, match="switched"):
        send(client, "/switch", content=b"", headers={"Upgrade": "other"})


def test_a_redirected_request_never_counts_as_not_delivered(site):
    transports = iter(
        Transport(site.client(to, quic=False)) for to in [site.address, dead_address()]
    )
    failing = httpx.MockTransport(lambda request: next(transports).handle_request(request))
    http = httpx.Client(transport=failing, follow_redirects=True, timeout=60)
    with pytest.raises(DeliveryUnknown, match="answered once"):
        http.post("http://service/moved")
