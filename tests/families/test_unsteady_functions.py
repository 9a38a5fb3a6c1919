"""Black boxes that are noisy, fail, hang or exit."""

import logging
import signal
import sys
import time
from random import Random

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import raysweep
from raysweep.errors import InputError
from tests.sweep.test_on_text import check, notes, rule

pytestmark = pytest.mark.usefixtures("no_report")


def noisy(size, seed=0, weight=3):
    rng = np.random.default_rng(seed)

    def risk(texts):
        signs = np.array([("fever" in text) - ("Cool" in text) for text in texts])
        return expit(weight * signs + rng.normal(0, size, len(texts)))

    return risk


def test_the_limit_and_the_methods_do_not_profit_by_noise(tmp_path):
    """Every sentence holds the finding, so no deletion does anything, and the best of many noisy calls seems to."""
    frame = notes(50, 9).assign(
        text=lambda own: [
            text.replace(" at ", " fever at " if sick else " Cool at ")
            for text, sick in zip(own["text"], own["sick"], strict=True)
        ]
    )
    results = check(noisy(0.5, weight=1.5), tmp_path, "audit.evidence_sample=25", frame=frame)
    drops = results.drops.pivot(index="doc_id", columns="method", values="drop")
    gains = drops[["limit", "loo"]].sub(drops["chance"], axis=0)
    assert (gains.mean().abs() < 3 * gains.sem()).all()
    assert results.recommendations["recommendation"].tolist() == ["show nothing"]
    assert set(results.evidence["status"]) == {"none"}


def test_a_noisy_function_gets_advice_and_is_known_again_until_it_changes(tmp_path):
    frame = notes(50, 4)
    first = check(noisy(0.01), tmp_path, frame=frame)
    trial = first.trials["trial_id"][0]
    assert first.recommendations["recommendation"].tolist() == ["loo"]
    assert (first.evidence["size"] == 1).mean() > 0.8
    assert check(noisy(0.01, seed=1), tmp_path, frame=frame).trials["trial_id"][0] == trial
    assert len(raysweep.predict(trial, frame[:2], out=tmp_path, model=noisy(0.01, seed=2))) == 2
    assert check(noisy(0.01, weight=3.1), tmp_path, "audit.analyses=[]", frame=frame).trials["trial_id"][0] != trial
    with pytest.raises(InputError, match="not the model that was audited"):
        raysweep.predict(trial, frame[:2], out=tmp_path, model=noisy(0.01, weight=3.1))


def test_a_noisy_model_of_columns_is_audited(tmp_path):
    rng = np.random.default_rng(0)
    labs = pd.DataFrame(rng.normal(size=(80, 3)), columns=["age", "urea", "salt"]).assign(
        died=lambda own: own["urea"] > 0
    )

    def risk(frame):
        return expit(3 * frame["urea"] + rng.normal(0, 0.01, len(frame)))

    results = raysweep.check(risk, labs, features=["age", "urea", "salt"], label="died", out=tmp_path)
    assert results.recommendations["recommendation"].tolist() == ["loo"]
    assert "with an SD of 0.0" in " ".join(results.warnings)


def test_scores_that_are_scaled_to_their_batch_are_not_taken_for_noise(tmp_path):
    def scaled(texts):
        lengths = np.array([*map(len, texts)]) / 100
        return expit(3 * np.array(["fever" in text for text in texts]) + lengths - lengths.max())

    with pytest.raises(InputError, match="in different company"):
        check(scaled, tmp_path)


@pytest.mark.parametrize("by", ["call", "text"])
def test_a_function_that_sometimes_fails_needs_one_run(tmp_path, by):
    rng = Random(0)

    def flaky(texts):
        if any(rng.random() < 0.05 for _ in texts[: 1 if by == "call" else None]):
            raise ConnectionError(texts)
        return rule(texts)

    drops = [check(model, tmp_path / model.__name__, frame=notes(20)).drops["drop"].tolist() for model in (flaky, rule)]
    assert drops[0] == drops[1] != []


def test_a_function_that_hangs_is_heard_of_and_given_up_on(tmp_path, monkeypatch, caplog):
    def hanging(texts):
        while len(texts) > 1 or "patient was" not in texts[0]:
            try:
                time.sleep(60)
            except Exception:  # as a client's own retries would
                continue
        return rule(texts)

    caplog.set_level(logging.INFO, "raysweep")
    monkeypatch.setattr("raysweep.models.patience._QUIET_SECONDS", 0.01)
    before = signal.getsignal(signal.SIGALRM)
    with pytest.raises(InputError, match=r"did not answer within 0\.2 s"):
        check(hanging, tmp_path, "timeout=0.2")
    assert "has not answered for" in caplog.text
    assert (signal.getsignal(signal.SIGALRM), signal.getitimer(signal.ITIMER_REAL)) == (before, (0, 0))


def test_a_function_that_exits_has_failed(tmp_path):
    with pytest.raises(InputError, match="raised SystemExit"):
        check(lambda texts: sys.exit(0), tmp_path)
    results = check(lambda texts: sys.exit(0) if len(texts) > 20 else rule(texts), tmp_path, frame=notes(18))
    assert not results.finished
    assert "raised SystemExit" in " ".join(results.warnings)
    (tmp_path / "leaving.py").write_text("import sys\nsys.exit(0)\n")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match=r"could not be imported.*SystemExit"):
        patch.chdir(tmp_path)
        check("leaving:risk", tmp_path / "out")
