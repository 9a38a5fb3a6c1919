"""A served model from `check` to `predict`, with noise and failures."""

import re
import threading
import time
from collections import Counter
from itertools import pairwise
from random import Random

import numpy as np
import pytest
from scipy.special import expit

import raysweep
from analysis.stand_in import Response, completion
from tests.stand_ins import PROMPT, check, fever, honest, is_a_note, said
from tests.sweep.test_on_text import notes
from tests.tables import run

pytestmark = pytest.mark.usefixtures("no_report")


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
