"""A server whose model changes, or seems to."""

import re
import signal
import threading
from itertools import count
from random import Random

import pytest

import raysweep
from analysis.stand_in import Response, completion
from raysweep.errors import InputError
from tests.stand_ins import SCORES_ONLY, check, fever, honest, is_a_note, said, without_logprobs
from tests.sweep.test_on_text import notes

pytestmark = pytest.mark.usefixtures("no_report")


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
