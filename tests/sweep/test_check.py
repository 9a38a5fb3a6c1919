"""`check`, from a user's classifier and table to a recommendation."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import raysweep
from raysweep.audit.methods import method_name
from raysweep.errors import InputError
from raysweep.jobs.audit import Shard
from raysweep.sweep import events
from tests.classifiers import TEXTS, fitted_classifier, save_classifier, small_classifier, transformers
from tests.tables import note_rows, run, write_csv

pytestmark = pytest.mark.usefixtures("blank_figures")

QUICK = ["audit.integration_steps=2", "audit.permutations=3", "audit.sample=6"]


def check(model, rows, out, *overrides, label="sick", **options):
    group = "patient" if "patient" in (frame := pd.DataFrame(rows)) else None
    return raysweep.check(
        model, frame, text="text", label=label, group=group, out=out, overrides=[*QUICK, *overrides], **options
    )


def command(folder, *more, model="model", data="notes.csv", **options):
    columns = "--text", "text", "--label", "sick", "--group", "patient", "--set", "audit.integration_steps=4"
    paths = "--model", folder / model, "--data", folder / data, "--out", folder / "out"
    return run("check", *paths, *columns, *more, **options)


def predictions(results):
    return np.stack(results.instances["predictions"])


def logits_of(folder, rows):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokeniser = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        return torch.cat([model(**tokeniser(row["text"], truncation=True, return_tensors="pt")).logits for row in rows])


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checked")
    for part in fitted_classifier():
        part.save_pretrained(folder / "model")
    write_csv(folder / "notes.csv", note_rows(130))
    return folder, command(folder)


def test_one_command_finds_a_method_that_points_at_the_true_reason(checked):
    folder, printed = checked
    results, rows = raysweep.open_results(folder / "out"), note_rows(130)
    assert predictions(results)[:, 0] == pytest.approx(logits_of(folder / "model", rows).softmax(1)[:, 1], abs=1e-5)
    board = results.leaderboard.query("predicted == 'positive'").set_index("method")
    assert set(board.index) == {
        "attention",
        "gradient",
        "attingrad",
        "rollout",
        "chefer",
        "lrp",
        "integrated",
        "loo",
        "random",
    }
    assert board.loc["loo", "share"] > 0.9 > 0.3 > abs(board.loc["random", "share"])
    (advised,) = results.recommendations["recommendation"]
    sick = results.drops.query("method == @advised and predicted == 'positive'")["doc_id"].iloc[-1]
    shown = results.show(results.trials["trial_id"][0], sick)
    start, end, _ = shown.words.loc[shown.words["weight"].idxmax()]
    assert (shown.method, shown.text[int(start) : int(end)]) == (advised, "septic")
    answers = dict(results.verdicts[["question", "answer"]].to_numpy())
    assert {name for name in answers if answers[name] != "not asked"} == {"matters", "faithful"}
    special = f"{results.instances['special_attention'].mean():.1%}"
    for said in (
        f"Show {method_name(advised)}",
        "positive class is sick",
        "Which highlights pass",
        special,
        "report/index.html",
    ):
        assert said in printed
    assert special in (folder / "out/report/evidence.html").read_text()
    assert "Zyxwv" not in printed


def test_the_saved_space_is_the_same_sweep(checked):
    out = checked[0] / "out"
    assert "trained 0 and audited 0 shards" in run("tune", "--space", out / "space.yaml", "--out", out)


def test_a_stopped_check_carries_on_and_says_how_long_is_left(checked, tmp_path, monkeypatch):
    for name in ("model", "notes.csv"):
        (tmp_path / name).symlink_to(checked[0] / name)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/space.yaml").write_text("mine")
    spans, audit = [], Shard.run

    def stopping(shard, *arguments):
        spans.append("look" if shard.look else shard.span[0])
        if len(spans) == 3:
            raise KeyboardInterrupt
        audit(shard, *arguments)

    monkeypatch.setattr(Shard, "run", stopping)
    monkeypatch.setattr(events, "_QUIET_SECONDS", 0)
    assert "run the same command again" in command(tmp_path, "--set", "audit.sample=6", expect=130)
    assert re.search(r"shards? audited\. .* left", command(tmp_path, "--set", "audit.sample=6"))
    assert spans == [0, 32, 64, 64, 96, 128, "look"]
    assert (tmp_path / "out/space.yaml").read_text() == "mine"


def test_reversed_labels_are_named_as_such(checked, tmp_path):
    rows = [row | {"sick": 1 - row["sick"]} for row in note_rows(40)]
    results = check(checked[0] / "model", rows, tmp_path)
    assert "labels may be reversed" in " ".join(results.warnings)
    assert "labels may be reversed" in results.recommendations["advice"][0]
    assert "reversed" not in checked[1]


def test_a_model_in_memory_is_left_as_it_was_and_its_space_still_runs(tmp_path):
    model, tokeniser = small_classifier("roberta")
    model.train()(**tokeniser(TEXTS[:2], padding=True, truncation=True, return_tensors="pt"), output_hidden_states=True)
    config, rows = model.config.to_dict(), note_rows(12)
    results = check(model, rows, tmp_path, tokenizer=tokeniser)
    assert model.training
    assert (model.config.to_dict(), all(one.requires_grad for one in model.parameters())) == (config, True)
    assert (tmp_path / "report/index.html").is_file()
    again = raysweep.run(tmp_path / "space.yaml", tmp_path, pd.DataFrame(rows))
    piped = check(
        transformers.pipeline("text-classification", model, tokenizer=tokeniser, device="cpu", truncation=True),
        rows,
        tmp_path,
    )
    assert again.trials["trial_id"][0] == piped.trials["trial_id"][0] == results.trials["trial_id"][0]
    with pytest.raises(InputError, match="needs its tokeniser"):
        check(model, rows, tmp_path)


def test_check_is_the_function_whatever_was_imported_first():
    script = "import raysweep.check; from raysweep import check; assert callable(check) and check is raysweep.check"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_labels_may_be_names_or_indices_and_a_softmax_gets_classes(tmp_path):
    folder = save_classifier(tmp_path / "model", "gpt2", id2label={0: "Mild", 1: "None", 2: "Grave"})
    rows = [row | {"grade": n % 3} for n, row in enumerate(note_rows(18))]
    named = [row | {"grade": [" mild", "None", "GRAVE"][row["grade"]]} for row in rows]
    results, by_name = (check(folder, table, tmp_path / "out", label="grade") for table in (rows, named))
    assert results.trials["trial_id"][0] == by_name.trials["trial_id"][0]
    assert predictions(results) == pytest.approx(logits_of(folder, rows).softmax(1).numpy(), abs=1e-5)
    assert list(dict.fromkeys(results.verdicts["label"])) == ["Mild", "None", "Grave"]
    assert list((tmp_path / "out/report/tables").glob("confusion_*.csv"))


def test_sigmoid_outputs_are_matched_to_columns_by_name(tmp_path):
    names = {"id2label": {0: "old", 1: "other", 2: "Sick"}, "problem_type": "multi_label_classification"}
    folder, rows = save_classifier(tmp_path / "model", "distilbert", **names), note_rows(12)
    results = check(folder, rows, tmp_path / "out", label=["sick", "old"])
    assert predictions(results) == pytest.approx(logits_of(folder, rows).sigmoid()[:, [2, 0]].numpy(), abs=1e-5)
    with pytest.raises(InputError, match="'ill' is neither one of their names"):
        check(folder, [row | {"ill": row["sick"]} for row in rows], tmp_path / "out", label="ill")
    single = save_classifier(tmp_path / "single", num_labels=1)
    found = predictions(check(single, rows, tmp_path / "out"))
    assert found == pytest.approx(logits_of(single, rows).sigmoid().numpy(), abs=1e-5)


def test_long_notes_are_cut_and_counted_or_read_in_windows(tmp_path):
    folder = save_classifier(tmp_path / "model", "electra", length=12)
    rows = [{"text": "plan " * (20 if n < 2 else 5), "sick": n % 2} for n in range(4)] + [{"text": "\ufffd", "sick": 0}]
    results = check(folder, rows, tmp_path / "out")
    assert "That cut 2 test notes, so it never saw 39% of the words" in " ".join(results.warnings)
    assert results.instances["tokens"].tolist() == [10, 10, 5, 5, 1]
    lrp = results.leaderboard.query("method == 'lrp'")
    assert set(lrp["answer"]) == {"not asked"}
    assert "ElectraForSequenceClassification" in lrp["reason"].iloc[0]
    whole = check(folder, rows, tmp_path / "out", "long_notes=max")
    assert whole.instances["tokens"].tolist() == [20, 20, 5, 5, 1]
    assert "never saw" not in " ".join(whole.warnings)


def test_leave_one_out_is_left_out_for_long_notes_unless_it_is_asked_for(tmp_path):
    folder, rows = save_classifier(tmp_path / "model"), [{"text": "plan " * 130, "sick": n} for n in (0, 1)]
    for asked in (False, True):
        board = check(
            folder, rows, tmp_path / "out", "long_notes=mean", *["audit.slow_leave_one_out=true"] * asked
        ).leaderboard
        assert (set(board.query("method == 'loo'")["answer"]) == {"not asked"}) != asked


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def without_head(folder, **changes):
    transformers.AutoModel.from_pretrained(folder).save_pretrained(folder)
    edit_config(folder, **changes)


FAULTS = {
    "saved as a BertModel, with no trained head.*Fine-tune": without_head,
    r"no trained head.*classifier\.bias": lambda folder: without_head(folder, architectures=None),
    "needs code of its own": lambda folder: edit_config(
        folder, model_type="theirs", auto_map={"AutoConfig": "theirs.Config"}
    ),
    r"code of its own \(Theirs\)": lambda folder: edit_config(folder, architectures=["Theirs"]),
    "no tokeniser.*--tokenizer": lambda folder: [file.unlink() for file in folder.glob("tokenizer*")],
    "its adapter could not be loaded": lambda folder: (folder / "adapter_config.json").write_text("{}"),
    "is regression": lambda folder: edit_config(folder, problem_type="regression"),
    "no such folder": shutil.rmtree,
    r"line 3, column 'sick'.*id2label \(LABEL_0, LABEL_1\).*indices \(0 to 1\)": lambda folder: write_csv(
        folder.parent / "notes.csv", [row | {"sick": "Zyxwv" if n else 0} for n, row in enumerate(note_rows(8)[:2])]
    ),
    "are of one class": lambda folder: write_csv(
        folder.parent / "notes.csv", [row | {"sick": 1} for row in note_rows(8)]
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_bad_input_is_refused_before_any_work(tmp_path, message):
    write_csv(tmp_path / "notes.csv", note_rows(8))
    FAULTS[message](save_classifier(tmp_path / "model"))
    printed = command(tmp_path, expect=2)
    assert re.search(message.replace("line 3", r"line \d"), printed)
    assert "Zyxwv" not in printed
    assert not (tmp_path / "out").exists()


def test_a_tokeniser_may_lie_elsewhere_and_a_table_may_name_the_classes(tmp_path):
    folder, rows = save_classifier(tmp_path / "model"), note_rows(8)
    wanted = logits_of(folder, rows).softmax(1)[:, 1]
    (tmp_path / "pieces").mkdir()
    for file in folder.glob("tokenizer*"):
        file.rename(tmp_path / "pieces" / file.name)
    named = [row | {"sick": ["well", "ill"][row["sick"]]} for row in rows]
    results = check(folder, named, tmp_path / "out", "class_names=[well, ill]", tokenizer=tmp_path / "pieces")
    assert predictions(results)[:, 0] == pytest.approx(wanted, abs=1e-5)
    assert [own[0] for own in results.instances["labels"]] == [row["sick"] for row in rows]
    loaded = transformers.AutoTokenizer.from_pretrained(tmp_path / "pieces")
    assert predictions(check(folder, rows, tmp_path / "out", tokenizer=loaded))[:, 0] == pytest.approx(wanted, abs=1e-5)


def test_no_models_classes_are_read_by_anothers_numbers(tmp_path):
    names = {"plain": {}, "no-first": {"id2label": {0: "no", 1: "yes"}}, "yes-first": {"id2label": {0: "yes", 1: "no"}}}
    models = [{"classifier": save_classifier(tmp_path / name, **keys)} for name, keys in names.items()]
    frame, wanted = pd.DataFrame(rows := note_rows(8)), logits_of(tmp_path / "plain", rows).softmax(1)[:, 1].numpy()
    space = {
        "tasks": {"ward": {"text": "text", "labels": "sick", "group": "patient", "models": models}},
        "audit": {"analyses": []},
    }
    with pytest.raises(InputError, match=r"different orders.*class_names.*\[no, yes\]"):
        raysweep.run(space, tmp_path / "out", frame)
    results = raysweep.run(space, tmp_path / "out", frame, overrides="tasks.ward.class_names=[no, yes]")
    assert predictions(results).reshape(3, -1) == pytest.approx(np.array([wanted, wanted, 1 - wanted]), abs=1e-5)
    flags = check(tmp_path / "yes-first", frame.astype({"sick": bool}), tmp_path / "out", "audit.analyses=[]")
    assert [own[0] for own in flags.instances["labels"]] == (1 - frame["sick"]).tolist()


def test_a_note_may_spell_the_end_token_of_an_encoder_with_a_decoder(tmp_path):
    sizes = {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "decoder_layers": 1, "decoder_attention_heads": 2}
    rows = [{"text": text, "sick": n} for n, text in enumerate(["rest </s> plan rest", "rest plan rest plan"])]
    assert check(save_classifier(tmp_path / "model", "bart", **sizes), rows, tmp_path / "out").finished
