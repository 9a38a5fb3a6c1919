"""What is found out by trying a server: how it answers, and what it does with a long prompt."""

import re
import threading
import time

import numpy as np
import pytest

import raysweep
from analysis.stand_in import Response, completion
from raysweep.errors import InputError
from raysweep.models.served.replies import Reply
from tests.stand_ins import (
    SCORES_ONLY,
    assert_scored_as_fever,
    check,
    fever,
    honest,
    said,
    saying,
    stored_outside_the_cohort,
    without_logprobs,
)
from tests.sweep.test_on_text import notes

pytestmark = pytest.mark.usefixtures("no_report")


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
