"""Black boxes and prompted models, from `check` to the report."""

import re
import sys
from functools import partial
from random import Random

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline

import raysweep
from raysweep.errors import InputError
from raysweep.verdict.audited import between_wordings
from tests.tables import run

pytestmark = pytest.mark.usefixtures("blank_figures")

PLAIN = [
    "Seen by Dr. Zyxwv.",
    "Gave 2.5 mg.",
    "Chest clear.",
    "Eating well.",
    "Family came.",
    "Slept badly.",
    "Walks alone.",
]


def notes(count=120, most=9):
    rng, rows = Random(0), []
    for number in range(count):
        sentences = [f"{one[:-1]} at {rng.randrange(999)}." for one in rng.choices(PLAIN, k=rng.randint(2, most))]
        sentences.insert(rng.randrange(len(sentences)), "Has a fever." if number % 2 else "Cool to touch.")
        rows.append({"id": f"n{number}", "text": " ".join(sentences), "sick": number % 2})
    return pd.DataFrame(rows)


def rule(texts):
    return [0.5 + 0.45 * ("fever" in text) - 0.45 * ("Cool" in text and "fever" not in text) for text in texts]


def check(model, out, *overrides, frame=None, label="sick", **options):
    frame = notes() if frame is None else frame
    return raysweep.check(model, frame, text="text", label=label, out=out, overrides=overrides, **options)


def top_text(results, doc_id, method):
    shown = results.show(results.trials["trial_id"][0], doc_id, method=method)
    top = shown.words[shown.words["weight"].abs() == shown.words["weight"].abs().max()]
    return shown.text[top["start"].min() : top["end"].max()]


def test_a_known_rules_deciding_sentence_comes_first_without_transformers(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    frame = notes(most=25)
    spans = [{"id": row.id, "start": 0, "end": 4, "score": 1} for row in frame.itertuples()]
    pd.DataFrame(spans).to_csv(tmp_path / "first.csv", index=False)
    supplied = "id=id", f"explanations={{opening: {tmp_path / 'first.csv'}}}"
    results = check(lambda texts: rule(texts), tmp_path / "out", *supplied, frame=frame)
    assert np.stack(results.instances["predictions"])[:, 0] == pytest.approx(rule(frame["text"]))
    for method in ("loo", "surrogate"):
        audited = results.drops.query("method == @method")["doc_id"]
        assert len(audited) >= 40
        assert (
            np.mean([top_text(results, one, method) in ("Has a fever.", "Cool to touch.") for one in audited]) >= 0.95
        )
    shares = results.leaderboard.groupby("method")["share"].agg(["min", "max"])
    assert set(shares.index) == {"loo", "surrogate", "random", "opening"}
    assert shares.loc[["loo", "surrogate"], "min"].min() > 0.95
    assert shares.loc[["random", "opening"]].abs().max(axis=None) < 0.25
    assert results.recommendations["recommendation"].tolist() == ["loo"]
    assert set(results.verdicts["answer"]) == {"not asked"}
    first_page = (tmp_path / "out/report/index.html").read_text()
    for said in ("Show leave-one-out.", "The sentences picked", "exposes no attention"):
        assert said in first_page


def test_words_are_units_on_request(tmp_path):
    results = check(rule, tmp_path, "units=words", frame=notes(6))
    assert top_text(results, 2, "loo") == "fever."


def test_a_pipeline_names_its_classes_and_a_function_has_the_tables(tmp_path):
    frame = notes(30).assign(
        kind=lambda own: np.where(own["sick"], "hot", np.where(own["text"].str.contains("Gave"), "dosed", "well"))
    )
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(frame["text"], frame["kind"])
    for model in (pipeline, lambda texts: pipeline.predict_proba(texts)):
        results = check(model, tmp_path, "audit.sample=2", frame=frame, label="kind")
        assert np.stack(results.instances["predictions"]) == pytest.approx(pipeline.predict_proba(frame["text"]))
        assert results.trials["roc_auc"][0] > 0.9
        assert ("in this order, dosed, hot, well" in " ".join(results.warnings)) == (model is not pipeline)


def test_no_variant_is_scored_twice_even_after_a_restart(tmp_path):
    calls, seen, stop = [], set(), [730]

    def counting(texts):
        if len(calls) > stop[0]:
            raise KeyboardInterrupt
        calls.extend(texts)
        seen.update(texts)
        return rule(texts)

    def variants():
        """Whole notes are scored on every run, as that shows whether the function is still the same."""
        whole = {*notes(40)["text"], "The patient was seen today."}
        return [text for text in calls if not text.endswith(" \n") and text not in whole]

    with pytest.raises(KeyboardInterrupt):
        check(counting, tmp_path, frame=notes(40))
    stop[0] = 10**9
    results = check(counting, tmp_path, frame=notes(40))
    assert len(set(variants())) == len(variants()) > 1400
    assert check(counting, tmp_path, "audit.seed=1", frame=notes(40)).finished
    assert len(set(variants())) == len(variants())
    whole = check(counting, tmp_path / "unbroken", frame=notes(40))
    assert results.leaderboard["share"].tolist() == whole.leaderboard["share"].tolist()


def seek(texts, words):
    return [0.9 if any(word in text for word in words) else 0.1 for text in texts]


class Seeker:
    def __init__(self, words):
        self.words = words

    def __call__(self, texts):
        return seek(texts, self.words)


@pytest.mark.parametrize(
    "made", [Seeker, lambda words: partial(seek, words=words), lambda words: lambda texts: seek(texts, words)]
)
def test_a_changed_function_is_not_given_the_old_ones_scores(tmp_path, made):
    frame = notes(40)
    frame.loc[1, "text"] += " Rare."
    found = [
        check(made(words), tmp_path, "audit.analyses=[]", frame=frame).instances for words in (["No"], ["No", "Rare"])
    ]
    assert [one["predictions"][1][0] for one in found] == pytest.approx([0.1, 0.9])


def test_several_labels_follow_a_frames_columns_or_scikit_learns_order(tmp_path):
    frame, labels = notes(30).assign(dosed=lambda own: own["text"].str.contains("Gave")), ["sick", "dosed"]
    wrappers = OneVsRestClassifier, MultiOutputClassifier
    models = [
        make_pipeline(TfidfVectorizer(), kind(LogisticRegression(C=99))).fit(frame["text"], frame[labels].to_numpy(int))
        for kind in wrappers
    ]
    for model in (*models, lambda texts: pd.DataFrame({"Dosed": seek(texts, ["Gave"]), "sick": rule(texts)})):
        assert check(model, tmp_path, "audit.analyses=[]", frame=frame, label=labels).trials["roc_auc"][0] > 0.95


@pytest.mark.parametrize("units", ["sentences", "words"])
def test_the_budget_bounds_the_calls_and_most_of_it_is_used(tmp_path, units):
    calls = []

    def noisy(texts):
        calls.extend(texts)
        return [0.5 * own + Random(text).random() / 2 for own, text in zip(rule(texts), texts, strict=True)]

    results = check(noisy, tmp_path, "audit.max_calls=4000", f"units={units}", frame=notes(60, most=20))
    assert 2000 < len(calls) <= 4000
    assert results.drops["doc_id"].nunique() < 60
    assert "audit.max_calls cuts the sample" in " ".join(results.warnings)
    for most, cause in {100: "Scoring the table takes 120", 150: "Allow about"}.items():
        with pytest.raises(InputError, match=f"max_calls is {most}.*{cause}"):
            check(noisy, tmp_path, f"audit.max_calls={most}")


def leaking(texts):
    raise ValueError(texts[0])


FAULTS = {
    r"shaped \(1,\) or \(1, classes\), and gave \(\)": lambda texts: 0.5,
    r"and gave \(1,\)": lambda texts: [0.5],
    "NaN": lambda texts: [np.nan if "fever" in text else 0.5 for text in texts],
    "from 0 to 1": lambda texts: [3.0] * len(texts),
    "different scores.*That swamps": lambda texts, rng=np.random.default_rng(0): rng.random(len(texts)),  # noqa: B008
    "in the order of its examples": lambda texts: sorted(len(text) / 1000 for text in texts),
    "do not sum to 1": lambda texts: np.full((len(texts), 2), 0.9),
    "list of something else": lambda texts: [{"label": text} for text in texts],
    r"raised ValueError at test_on_text\.py": leaking,
    "expected a function or an object with predict_proba": 7,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_function_that_cannot_be_audited_is_refused_before_any_work(tmp_path, message):
    with pytest.raises(InputError, match=message) as raised:
        check(FAULTS[message], tmp_path / "out", frame=notes(7))
    assert not re.search("Zyxwv|patient was", str(raised.value))
    assert not (tmp_path / "out").exists()


def test_a_function_that_fails_later_leaves_no_text_in_the_store(tmp_path):
    whole = {*notes(18)["text"], "The patient was seen today."}

    def failing(texts):
        return rule(texts) if all(text in whole or text.endswith(" \n") for text in texts) else leaking(texts)

    results = check(failing, tmp_path, frame=notes(18))
    assert not results.finished
    assert "raised ValueError" in " ".join(results.warnings)
    assert not any(
        b" at 1" in file.read_bytes() or b"Zyxwv" in file.read_bytes() for file in tmp_path.glob("parts/failure/*/*")
    )


def test_a_dry_run_counts_a_black_boxs_calls(tmp_path):
    (tmp_path / "scorer.py").write_text("risk = lambda texts: [0.9 if 'fever' in text else 0.1 for text in texts]\n")
    notes(6, most=3).to_csv(tmp_path / "notes.csv", index=False)
    task = {"path": "notes.csv", "text": "text", "labels": "sick", "models": [{"function": "scorer:risk"}]}
    (tmp_path / "space.yaml").write_text(yaml.safe_dump({"tasks": {"ward": task}}))
    printed = run("tune", "--space", tmp_path / "space.yaml", "--out", tmp_path / "out", "--dry-run")
    assert re.search(r"ward: risk: up to about \d+ model calls", printed)


def test_one_command_compares_a_language_models_prompts(tmp_path):
    from tests.classifiers import save_language_model

    frame = notes(8, most=3)
    frame.loc[0, "text"] *= 9
    frame.to_csv(tmp_path / "notes.csv", index=False)
    given = (
        "--model",
        save_language_model(tmp_path / "lm", length=260),
        "--data",
        tmp_path / "notes.csv",
        "--out",
        tmp_path / "out",
    )
    given += "--text", "text", "--label", "sick", "--set", "audit.sample=4", "--answers", "yes,no"
    assert "must hold {text} once" in run("check", *given, "--prompt", "Sick?", expect=2)
    printed = run("check", *given, "--prompt", r"{text}\nSick?", "--prompt", "Any fever? {text}")
    for said in (
        "hardly answering",
        "That cut 1 test note",
        "named none that could be found in 4 notes",
        "positive class is yes",
    ):
        assert said in printed
    assert "Zyxwv" not in printed
    results = raysweep.open_results(tmp_path / "out")
    assert results.trials["encoder"].tolist() == ["lm, prompt 1", "lm, prompt 2"]
    assert set(results.leaderboard["method"]) == {"attention", "gradient", "lrp", "loo", "surrogate", "cited", "random"}
    assert results.leaderboard.query("method == 'cited'")["unexplained"].sum() == 8
    assert results.verdicts.query("question == 'stable'")["estimate"].notna().all()
    assert "audited 0 shards" in run("tune", "--space", tmp_path / "out/space.yaml", "--out", tmp_path / "out")
    run("report", "--out", tmp_path / "out", "--aggregate")
    assert "Any fever" not in (tmp_path / "out/aggregate-1/methods.txt").read_text()


def test_wordings_agree_only_if_they_attend_to_the_same_units():
    rng = np.random.default_rng(0)
    own, unrelated = ([rng.dirichlet(np.full(12, 0.3)) for _ in range(200)] for _ in range(2))

    def agreement(others):
        apart, by_chance = between_wordings(own, [others], 0).mean(axis=1)
        return 1 - apart / by_chance

    assert agreement([one[:9] for one in own]) == pytest.approx(1)
    assert agreement(unrelated) == pytest.approx(0, abs=0.06)
