"""Served models, against stand-ins on loopback that misbehave as real servers do."""

import json
import logging
import re
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack
from itertools import count, pairwise
from random import Random

import numpy as np
import pytest
from scipy.special import expit

import raysweep
from analysis.stand_in import Response, completion, serving
from raysweep.errors import InputError
from raysweep.models.served import endpoint
from raysweep.models.served.replies import Reply
from tests.sweep.test_on_text import notes
from tests.tables import run

pytestmark = pytest.mark.usefixtures("no_report")
PROMPT, SCORES_ONLY = "{text}\n\nIs the patient hot?", "audit.analyses=[]"


def fever(text):
    return 3.0 * ("fever" in text) - 3.0 * ("Cool" in text and "fever" not in text) + 0.2 * ("Gave" in text) - 0.5


def honest(request):
    response = completion(request, fever(request.prompt))
    if "numbered sentences" in request.prompt:
        return saying(response, "".join(re.findall(r"(\[\d+\]) (?:Has a fever|Cool)", request.prompt)))
    return response


def saying(response, content, **more):
    response.body["choices"][0]["message"] |= {"content": content, **more}
    return response


def without_logprobs(request):
    (response := honest(request)).body["choices"][0].pop("logprobs", None)
    return response


def is_a_note(request):
    return bool(re.search(r" at \d+\.|Has a fever\.|Cool to", request.prompt))


class StandIn:
    def __init__(self, answer):
        self.answer, self.requests = answer, []

    def __call__(self, request):
        self.requests.append(request)
        return self.answer(request)

    @property
    def notes(self):
        return [request.prompt for request in self.requests if is_a_note(request)]


@pytest.fixture
def serve():
    def started(answer=honest):
        server = StandIn(answer)
        server.url = stack.enter_context(serving(server))
        return server

    with ExitStack() as stack:
        yield started


def check(server, out, *overrides, frame=None, prompt=PROMPT):
    frame, url = notes(12, 4) if frame is None else frame, getattr(server, "url", server)
    return raysweep.check(
        url, frame, text="text", label="sick", prompt=prompt, out=out, overrides=["served_name=local", *overrides]
    )


def assert_scored_as_fever(results, frame=None):
    texts = (notes(12, 4) if frame is None else frame)["text"]
    assert np.stack(results.instances["predictions"])[:, 0] == pytest.approx(expit([*map(fever, texts)]), abs=1e-6)


def said(results):
    return " ".join(results.warnings)


def stored_outside_the_cohort(folder):
    files = [*folder.glob("parts/failure/*/*"), *folder.glob("sweeps/*"), *folder.glob("*.yaml")]
    return b"".join(file.read_bytes() for file in files)


def test_it_is_audited_compared_between_prompts_and_asked_nothing_twice(serve, tmp_path):
    server, frame, prompts = serve(), notes(70, 4), [PROMPT, "Is it hot? {text}"]
    results = check(server, tmp_path, frame=frame, prompt=prompts)
    assert not any(map(is_a_note, server.requests[:40]))
    assert max(Counter(server.notes).values()) == 1
    shares = results.leaderboard.groupby("method")["share"].min()
    assert shares[["loo", "surrogate", "cited"]].min() > 0.9 > 0.3 > shares["random"]
    assert results.recommendations["recommendation"].tolist() == ["cited"] * 2
    assert (
        results.verdicts.query("answer != 'not asked'")[["question", "answer"]].to_numpy().tolist()
        == [["stable", "yes"]] * 2
    )
    assert (results.evidence["size"] == 1).mean() > 0.8
    server.requests.clear()
    assert check(server, tmp_path, "audit.evidence_sample=49", frame=frame, prompt=prompts).finished
    assert server.notes == []

    model, note = raysweep.load(results.trials["trial_id"][0], tmp_path), frame["text"][3]
    assert model.predict(note)["predictions"][0][0] == pytest.approx(expit(fever(note)))
    assert [note[start:end] for start, end in model.evidence(note).spans] == ["Has a fever."]


def test_prompts_that_rest_on_other_sentences_are_not_stable(serve, tmp_path):
    frame = notes(70, 4)
    frame["text"] += np.where(frame["sick"], " Burns up.", " Feels chilly.")

    def by_wording(request):
        hot, cold = ("fever", "Cool") if request.prompt.endswith("hot?") else ("Burns", "chilly")
        return completion(request, 3.0 * (hot in request.prompt) - 3.0 * (cold in request.prompt))

    results = check(
        serve(by_wording),
        tmp_path,
        "audit.sample=70",
        "audit.evidence_sample=0",
        frame=frame,
        prompt=[PROMPT, "{text} Ill?"],
    )
    assert results.verdicts.query("question == 'stable'")["answer"].tolist() == ["no", "no"]


def test_failures_and_noise_leave_the_advice_of_a_clean_run(serve, tmp_path):
    rng, frame = Random(0), notes(80, 3)

    def flaky(request):
        if rng.random() < 0.1:
            return Response({}, rng.choice([429, 500, 503]))
        return (
            honest(request)
            if "numbered" in request.prompt
            else completion(request, rng.gauss(fever(request.prompt), 0.01))
        )

    clean, noisy = (check(server := serve(way), tmp_path / way.__name__, frame=frame) for way in (honest, flaky))
    assert noisy.finished
    assert (
        noisy.recommendations["recommendation"].tolist()
        == clean.recommendations["recommendation"].tolist()
        == ["cited"]
    )
    assert noisy.leaderboard["share"].tolist() == pytest.approx(clean.leaderboard["share"].tolist(), abs=0.02)
    assert float(re.search(r"SD of ([\d.]+)", said(noisy))[1]) == pytest.approx(0.01, rel=0.5)
    server.requests.clear()
    assert check(server, tmp_path / "flaky", frame=frame).trials["trial_id"][0] == noisy.trials["trial_id"][0]
    assert server.notes == []
    assert len(raysweep.predict(noisy.trials["trial_id"][0], frame[:3], out=tmp_path / "flaky")) == 3


@pytest.mark.parametrize("seed", range(20))
def test_noise_alone_gets_nothing_shown(serve, tmp_path, seed):
    rng = Random(seed)

    def noise(request):
        response = completion(request, rng.gauss(0, 10 ** (seed % 4 - 2)))
        return (
            response
            if seed % 5
            else Response(response.body | {"choices": [{"message": {"content": rng.choice(["yes", "no"])}}]})
        )

    results = check(
        serve(noise), tmp_path, frame=notes(44, 2).assign(text=lambda own: own["text"].str[-24:] + own["id"])
    )
    assert results.finished
    assert results.recommendations["recommendation"].tolist() == ["show nothing"]


def test_calls_are_capped_and_follow_their_shared_starts(serve, tmp_path):
    lock, at_once = threading.Lock(), Counter()

    def counting(request):
        with lock:
            at_once["now"] += 1
            at_once["most"] = max(at_once.values())
        time.sleep(0.002)
        with lock:
            at_once["now"] -= 1
        return honest(request)

    server = serve(counting)
    check(server, tmp_path / "three", "concurrency=3", "audit.max_calls=900", frame=notes(30, 12))
    assert at_once["most"] == 3
    assert 450 < len(server.requests) <= 900
    check(server := serve(), tmp_path / "one", "concurrency=1", "audit.sample=2", frame=notes(4, 12))

    def cached(prompts):
        return sum(
            next((n for n, (a, b) in enumerate(zip(*pair, strict=False)) if a != b), 0) for pair in pairwise(prompts)
        )

    assert (
        cached(server.notes)
        > 0.7 * cached(sorted(server.notes))
        > 2 * cached(Random(0).sample(server.notes, len(server.notes)))
    )


def test_a_dry_run_gives_calls_and_tokens_and_sends_no_note(serve, tmp_path):
    server = serve(
        lambda request: Response({"data": [{"id": "only"}]}) if "models" in request.path else honest(request)
    )
    notes(12).to_csv(tmp_path / "notes.csv", index=False)
    given = "--data", tmp_path / "notes.csv", "--text", "text", "--label", "sick", "--out", tmp_path / "out"
    printed = run("check", "--model", server.url, "--prompt", PROMPT, *given, "--dry-run")
    assert re.search(r"up to about [\d,]+ model calls and [\d,]+ prompt tokens", printed)
    assert server.notes == []
    assert server.requests[-1].body["model"] == "only"


def in_the_older_shape(request):
    body = honest(request).body
    top = body["choices"][0].get("logprobs", {"content": [{"top_logprobs": []}]})["content"][0]["top_logprobs"]
    logs = {"top_logprobs": [{f" {one['token'].title()}": one["logprob"] for one in top}]}
    return Response(
        body | {"choices": [{"text": "", "logprobs": logs}]}, 200 if request.path == "/v1/completions" else 404
    )


def five_at_most(request):
    return Response({}, 400) if request.body.get("top_logprobs", 0) > 5 else honest(request)


def after_sampling(request):
    response = honest(request)
    if request.body.get("logprobs") and request.body["temperature"] == 0:
        for one, log in zip(
            response.body["choices"][0]["logprobs"]["content"][0]["top_logprobs"], (0, -9999), strict=True
        ):
            one["logprob"] = log
    return response


def the_chosen_token_alone(request):
    response = honest(request)
    for token in response.body["choices"][0].get("logprobs", {}).get("content", ()):
        token["top_logprobs"] = []
    return response


def one_at_a_time(request, turn=threading.Lock()):  # noqa: B008
    if not turn.acquire(blocking=False):
        return Response({}, 429)
    time.sleep(0.001)
    turn.release()
    return honest(request)


@pytest.mark.parametrize(
    "way", [in_the_older_shape, five_at_most, after_sampling, the_chosen_token_alone, one_at_a_time]
)
def test_a_servers_own_ways_are_found_by_trying(serve, tmp_path, way):
    results = check(serve(way), tmp_path, SCORES_ONLY, f"chat={way is not in_the_older_shape}")
    assert_scored_as_fever(results)
    assert ("For 12 test notes, an answer was not among" in said(results)) == (way is the_chosen_token_alone)


def thinking(request, wrapped="<think>No, wait.</think>\n{}"):
    """Its first token's log probabilities, as it begins to reason, say nothing."""
    response, answer = completion(request, -9), "Yes." if fever(request.prompt) > 0 else "No."
    if request.body.get("max_tokens", 999) > 100:
        return saying(response, wrapped.format(answer))
    response.body["choices"][0]["finish_reason"] = "length"
    return saying(response, wrapped[:9])


def thinking_apart(request):
    return saying(
        response := thinking(request, "{}"), response.body["choices"][0]["message"]["content"], reasoning_content="Hm"
    )


def thinking_aloud(request):
    response = thinking(request, "Let me see whether there is no sign of it. So: {}")
    for token in response.body["choices"][0].get("logprobs", {}).get("content", ()):
        token["top_logprobs"] = [{"token": "Let", "logprob": -0.001}, {"token": "no", "logprob": -9}]
    return response


def thinking_unseen(request):
    if {"max_tokens", "temperature", "logprobs"} & request.body.keys():
        return Response({"error": {"code": "unsupported_parameter"}}, 400)
    (response := honest(request)).body["usage"]["completion_tokens_details"] = {"reasoning_tokens": 64}
    return response


CAUSES = {
    without_logprobs: "gives no log probabilities",
    thinking: "reasons before it answers",
    thinking_apart: "reasons before it answers",
    thinking_unseen: "reasons before it answers",
    thinking_aloud: "does not begin with an answer",
}


@pytest.mark.parametrize("way", CAUSES)
def test_without_log_probabilities_of_its_answer_its_words_are_read(serve, tmp_path, way):
    results = check(serve(way), tmp_path, SCORES_ONLY)
    assert np.stack(results.instances["predictions"])[:, 0] == pytest.approx([0.05, 0.95] * 6)
    assert f"{CAUSES[way]}, so only the answer" in said(results)


def test_answers_alone_can_reach_advice(serve, tmp_path):
    results = check(serve(without_logprobs), tmp_path, "audit.evidence_sample=0", frame=notes(50, 4))
    assert results.recommendations[["recommendation", "holds_for"]].to_numpy().tolist() == [["cited", "positive"]]


@pytest.mark.parametrize(
    ("text", "finish", "wanted"),
    [
        ("**Yes**, she has", "length", 1),
        ("Answer: no", "stop", 0),
        ("No sign at first, but later yes.", "stop", 1),
        ("Yes. She has a fever. Chills: no.", "stop", 1),
        ("The answer is yes, as no drug helped", "length", 1),
        ("No fever is noted", "stop", 0),
        ("I cannot answer yes or no.", "stop", None),
        ("Nothing suggests it", "stop", None),
        ("I see no", "length", None),
        ("<think>yes", "length", None),
    ],
)
def test_an_answer_is_read_from_a_replys_start_or_end(text, finish, wanted):
    logs = Reply.of({"choices": [{"message": {"content": text}, "finish_reason": finish}]}).by_words(["no", "yes"])
    assert (None if np.isnan(logs).all() else logs.argmax()) == wanted


CUTS = {
    "its start": lambda words: words[-200:],
    "its end": lambda words: words[:200],
    "half, when it is full": lambda words: words[-100:] if len(words) > 200 else words,
    "whole blocks": lambda words: words[max(0, -((200 - len(words)) // 100)) * 100 :],
}


def with_a_long_note(words=260):
    frame = notes(12, 4)
    frame.loc[1, "text"] += " Eating well." * (words // 2)
    return frame


@pytest.mark.parametrize("cut", [*CUTS, "nothing, and refuses"])
def test_a_long_note_is_never_cut_in_silence(serve, tmp_path, cut):
    def cutting(request):
        words = request.prompt.split()
        if cut not in CUTS:
            return (
                Response({"error": f"Context size exceeded by {words}"}, 400) if len(words) > 200 else honest(request)
            )
        return completion(request, fever(read := " ".join(CUTS[cut](words))), read)

    server, frame = serve(cutting), with_a_long_note()
    results = check(server, tmp_path, SCORES_ONLY, frame=frame)
    assert not results.finished
    assert b"Eating" not in stored_outside_the_cohort(tmp_path)
    most = re.search(r"too long for the server.*(max_characters=\d+)", said(results))[1]
    assert_scored_as_fever(results := check(server, tmp_path, SCORES_ONLY, most, frame=frame), frame)
    assert "That cut 1 test note" in said(results)
    # Up to its context, a note is whole, even where the server reports as many tokens as for one that it cut.
    for words in (84, 170):
        assert_scored_as_fever(results := check(server, tmp_path, SCORES_ONLY, frame=with_a_long_note(words)))
    short = check(server, tmp_path, SCORES_ONLY).trials["trial_id"][0]
    with pytest.raises(InputError, match="too long for the server"):
        raysweep.predict(short, frame, out=tmp_path)


@pytest.mark.parametrize("usage", [{"usage": None}, {}])
def test_a_cut_is_found_where_tokens_are_not_counted_or_are_counted_before_it(serve, tmp_path, usage):
    def uncounted(request):
        return Response(completion(request, fever(" ".join(request.prompt.split()[-200:]))).body | usage)

    server = serve(uncounted)
    assert ("does not count a prompt's tokens" in said(check(server, tmp_path, SCORES_ONLY))) == bool(usage)
    server.requests.clear()
    with pytest.raises(InputError, match="ignores one end of a note"):
        check(server, tmp_path, frame=with_a_long_note(400))
    assert server.notes == []


def another_model(request):
    return completion(request, fever(request.prompt) + 0.3)


def renamed(request):
    return Response(honest(request).body | {"model": "local-2"})


def changed_and_then_gone():
    calls = count()
    return lambda request: another_model(request) if next(calls) < 20 else Response({}, 404)


def filtered(request):
    return Response({"model": "local", "choices": [{"message": {"content": None}, "finish_reason": "content_filter"}]})


@pytest.mark.parametrize("later", [another_model, renamed, without_logprobs, changed_and_then_gone(), filtered])
def test_a_model_that_changes_during_a_run_leaves_no_answer_behind(serve, tmp_path, later):
    server = serve(lambda request: (later if len(server.requests) > 250 else honest)(request))
    results = check(server, tmp_path)
    assert not results.finished
    assert re.search("changed during the run|stopped giving the log|status 404|withholding", said(results))
    server.answer = honest
    drops = [check(server, out).drops["drop"].tolist() for out in (tmp_path, tmp_path / "undisturbed")]
    assert drops[0] == drops[1]


def test_a_model_that_changes_between_runs_is_audited_afresh(serve, tmp_path):
    first = check(server := serve(), tmp_path, SCORES_ONLY).trials["trial_id"][0]
    server.answer = another_model
    second = check(server, tmp_path, SCORES_ONLY)
    assert second.trials["trial_id"][0] != first
    assert "audited afresh" in said(second)
    with pytest.raises(InputError, match="not the model that was audited"):
        raysweep.predict(first, notes(2), out=tmp_path)
    assert len(raysweep.predict(first, notes(2), out=tmp_path, model=serve().url)) == 2


def test_a_sure_models_noise_is_not_taken_for_a_change(serve, tmp_path):
    rng = Random(0)
    server = serve(lambda request: completion(request, rng.gauss(13 if "fever" in request.prompt else -13, 0.3)))
    assert len({check(server, tmp_path).trials.query("status == 'done'")["trial_id"].item() for _ in range(2)}) == 1


def test_a_stop_does_not_wait_for_a_server_that_hangs(serve, tmp_path, monkeypatch, request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    released = threading.Event()

    def stalling(request):
        if len(server.notes) == 5 and is_a_note(request):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if len(server.notes) >= 5:
            released.wait()
        return honest(request)

    monkeypatch.setattr("raysweep.models.served.model._HASTE_SECONDS", 0.05)
    with pytest.raises(KeyboardInterrupt):
        check(server := serve(stalling), tmp_path, "concurrency=1")
    released.set()


def test_a_name_that_the_server_ignores_is_pointed_out(serve, tmp_path):
    server = serve(lambda request: Response(honest(request).body | {"model": "/models/other.gguf"}))
    assert "asked for local, and says that other.gguf answered" in said(check(server, tmp_path, SCORES_ONLY))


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
