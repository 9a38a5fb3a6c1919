"""Waiting for a server, and where notes and the key may go."""

import json
import logging
import threading
import time

import pytest

from analysis.stand_in import Response
from raysweep.errors import InputError
from raysweep.models.served import endpoint
from tests.stand_ins import SCORES_ONLY, check, honest, saying, without_logprobs

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.mark.parametrize(("header", "wanted"), [("7", [7, 7, 7]), ("0.5", [0.5] * 3), ("soon", [1.0, 2.0])])
def test_it_backs_off_and_honours_retry_after(serve, monkeypatch, header, wanted):
    slept = []
    monkeypatch.setattr("urllib3.util.retry.time", type("Clock", (), {"sleep": slept.append, "time": time.time}))
    monkeypatch.setattr("raysweep.models.patience.FIRST_PAUSE", 0.5)
    server = serve(lambda _: Response({}, 429 if len(server.requests) < 4 else 200, {"Retry-After": header}))
    assert endpoint.Endpoint(url=server.url).call("models") == {}
    assert slept == wanted


def test_a_server_that_hangs_is_given_up_on(serve, tmp_path):
    released = threading.Event()
    server = serve(lambda request: released.wait() and honest(request))
    with pytest.raises(InputError, match=r"did not answer within 0\.05 s"):
        check(server, tmp_path, "timeout=0.05")
    released.set()


REFUSALS = {
    "status 401. Put its key in the environment variable RAYSWEEP_API_KEY": lambda _: Response("Zyxwv", 401),
    "status 404": lambda _: Response("Zyxwv", 404),
    "status 503. It stayed busy": lambda _: Response("Zyxwv", 503),
    "refused a request with status 400": lambda _: Response("Zyxwv", 400),
    "not JSON": lambda _: Response(b"<html>Zyxwv"),
    "not a completion": lambda _: Response({"choices": "Zyxwv"}),
    "none of no, yes is found in its reply": lambda request: saying(without_logprobs(request), "Zyxwv"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_server_that_cannot_be_audited_gets_no_note_and_is_not_quoted(serve, tmp_path, message):
    with pytest.raises(InputError, match=message) as raised:
        check(server := serve(REFUSALS[message]), tmp_path / "out")
    assert "Zyxwv" not in str(raised.value)
    assert server.notes == []
    assert not (tmp_path / "out").exists()


def test_no_redirect_is_followed_and_no_proxy_is_used_unless_asked(serve, tmp_path, monkeypatch):
    other = serve()
    with pytest.raises(InputError, match="No redirect is followed"):
        check(serve(lambda _: Response({}, 307, {"Location": f"{other.url}/chat/completions"})), tmp_path)
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, other.url.removesuffix("/v1"))
    server = serve()
    assert check(server, tmp_path, SCORES_ONLY).finished
    assert other.requests == []
    assert check(server, tmp_path / "proxied", SCORES_ONLY, "environment_proxy=true").finished
    assert len(other.notes) == 12


def test_only_loopback_and_the_private_ranges_are_near():
    """No address here is called."""
    near = "127.0.0.1", "::1", "10.1.2.3", "172.31.0.1", "192.168.0.9", "fd12::1", "::ffff:10.0.0.1"
    far = "203.0.113.7", "172.32.0.1", "169.254.0.9", "fe80::1", "100.64.0.1", "2001:db8::1", "::ffff:203.0.113.7"
    assert [*filter(endpoint.is_near, (*near, *far))] == [*near]


@pytest.mark.parametrize("checks_passed", [0, 1])
def test_a_far_host_is_sent_nothing_unless_it_is_named(serve, tmp_path, monkeypatch, checks_passed):
    """Loopback plays the far host: from the start, or once its name has been checked."""
    verdicts = iter([True] * checks_passed)
    monkeypatch.setattr(endpoint, "is_near", lambda _: next(verdicts, False))
    monkeypatch.setattr(
        endpoint.socket, "getaddrinfo", lambda *given, real=endpoint.socket.getaddrinfo: real(*given)[:1]
    )
    server = serve()
    for named in ((), ("allow_host=localhost",)):
        with pytest.raises(InputError, match=r"set allow_host=127\.0\.0\.1"):
            check(server, tmp_path, *named)
    assert server.requests == []
    assert check(server, tmp_path, SCORES_ONLY, "allow_host=127.0.0.1").finished


def test_the_key_comes_from_the_environment_and_stays_out_of_everything(serve, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPENAI_API_KEY", "another")
    check(server := serve(), tmp_path, SCORES_ONLY)
    assert not any("Authorization" in request.headers for request in server.requests)
    monkeypatch.setenv("RAYSWEEP_API_KEY", "s3cr3t\n")
    check(server, tmp_path / "keyed", SCORES_ONLY)
    assert server.requests[-1].headers["Authorization"] == "Bearer s3cr3t"
    check(f"{server.url}/chat/completions?api-version=1", tmp_path, SCORES_ONLY, "extra_body={think: {on: false}}")
    last = server.requests[-1]
    assert (last.path, last.headers["api-key"]) == ("/v1/chat/completions?api-version=1", "s3cr3t")
    assert json.dumps(last.body["think"]) == '{"on": false}'
    monkeypatch.setenv("RAYSWEEP_API_KEY", "s3cr3t\nmore")
    for url in (server.url, f"{server.url}?key=s3cr3t", server.url.replace("//", "//me:s3cr3t@")):
        with pytest.raises(InputError, match="RAYSWEEP_API_KEY") as raised:
            check(url, tmp_path)
        assert "s3cr3t" not in str(raised.value)
    assert "s3cr3t" not in caplog.text
    assert not any(b"s3cr3t" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
