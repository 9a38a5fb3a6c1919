"""What is checked about transformers, users' models and explanations before a sweep starts."""

import json
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import raysweep
from analysis import own_model
from raysweep.data.text.tokeniser import TokenCache
from raysweep.errors import InputError
from raysweep.families.frozen_states import make_room
from raysweep.jobs import TABLES
from raysweep.models.pooled.encoders.base import Embedded
from raysweep.space.load import Paths, load_space
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import create_store
from raysweep.sweep.plan import make_plan
from raysweep.units import UNITS
from raysweep.units.notes import NOTES, WORDS, store_tokens
from tests.tables import note_rows, save_small_transformer, tiny_space, write_csv


def plan(folder, rows=None, task=None, **sections):
    space, path = load_space(str(tiny_space(folder, rows, task, **sections)))
    return make_plan(space, Paths(path, None), folder)


def with_transformer(folder, name="bert", rows=None, task=None, **keys):
    return plan(folder, rows, task, notes={"encoders": [{"transformer": name, "window": 16} | keys]})


def trial_id(planned):
    return planned.manifest.cards[-1].trial_id


@pytest.fixture
def bert(tmp_path):
    return save_small_transformer(tmp_path / "bert")


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def test_a_real_model_comes_from_the_hub_pinned_to_its_commit(tmp_path):
    try:
        planned = with_transformer(tmp_path, "sentence-transformers/all-MiniLM-L6-v2", window=128)
    except InputError as error:
        if "hub did not give it" not in str(error):
            raise
        pytest.skip("the Hugging Face hub cannot be reached")
    (model,) = planned.imported.values()
    assert re.fullmatch("[0-9a-f]{40}", model.entry.revision)
    texts = ["The patient had a heart attack.", "Myocardial infarction was diagnosed.", "The bus [SEP] was late."]
    pieces, meanings, encoder = model.divide([*texts, "cough " * 20_000]), [], model.for_workers
    assert len(pieces.pop()) == 20_000
    assert 102 not in pieces[2][:, 0]
    for text_pieces in pieces:
        index = torch.arange(len(text_pieces))[None]
        meanings.append(
            encoder(Embedded(encoder.embed(torch.tensor(text_pieces[:, 0])), index, index >= 0)).dense()[0].mean(0)
        )
    alike, unlike = torch.cosine_similarity(meanings[0], torch.stack(meanings[1:]))
    assert alike > unlike + 0.2


def test_a_folder_is_pinned_by_its_contents_and_not_by_its_name(bert, tmp_path):
    first = trial_id(with_transformer(tmp_path))
    shutil.copytree(bert, tmp_path / "copy")
    assert trial_id(with_transformer(tmp_path, "copy")) == first
    edit_config(bert, layer_norm_eps=0.1)
    others = {}, {"name": "copy", "window": 12}, {"name": "copy", "frozen": False}
    assert len({first, *(trial_id(with_transformer(tmp_path, **keys)) for keys in others)}) == 4


FAULTS = {
    "needs code of its own": lambda folder: edit_config(
        folder, model_type="theirs", auto_map={"AutoConfig": "theirs.Config", "AutoModel": "theirs.Model"}
    ),
    r"should be \(14,\) and is \(13,\)": lambda folder: edit_config(folder, intermediate_size=14),
    "layer.1.* is missing": lambda folder: edit_config(folder, num_hidden_layers=2),
    "could not be loaded": lambda folder: (folder / "model.safetensors").write_bytes(b"cut off"),
    "no config.json": lambda folder: (folder / "config.json").unlink(),
    "tokeni[sz]er": lambda folder: [file.unlink() for file in folder.glob("tokenizer*")],
    "no such folder": shutil.rmtree,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_transformer_that_cannot_be_used_is_refused_and_its_code_never_runs(bert, tmp_path, message):
    (bert / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    FAULTS[message](bert)
    with pytest.raises(InputError, match=message):
        with_transformer(tmp_path, "./bert")
    assert not (tmp_path / "ran").exists()


def test_a_window_past_the_models_reach_is_refused(bert, tmp_path):
    with pytest.raises(InputError, match="`window` of 17 pieces"):
        with_transformer(tmp_path, window=17)


def test_without_the_extra_the_rest_works_and_a_transformer_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert plan(tmp_path, notes={"attention": ["labelwise"]}).manifest.cards[1].per_label
    with pytest.raises(
        InputError, match=re.escape("raysweep[transformers]. Run `pip install transformers sentencepiece`")
    ):
        with_transformer(tmp_path)


def test_pieces_map_back_to_words_and_their_states_keep_within_a_limit(bert, tmp_path):
    rows = [row | {"text": f"Septic, {row['text']}", "marked": "0-6"} for row in note_rows()]
    planned = with_transformer(tmp_path, rows=rows, task={"evidence": "marked"})
    store, task, cohort = (
        create_store(ArrowFiles(str(tmp_path / "out")), TABLES),
        *planned.manifest.tasks.values(),
        *planned.cohorts.values(),
    )
    entry = task.imported["bert"]
    TokenCache(store.files, cohort.tokens).fill([cohort])
    NOTES.store(store, task, cohort)
    store_tokens(store, task, cohort, planned.space.notes)
    words = WORDS.load(store, task.inputs_id)
    units = UNITS[entry.units]
    units.store(store, entry.pieces_id, words, cohort, *planned.imported.values())

    pieces, owners = units.load(store, entry.pieces_id), store.table("pieces", entry.pieces_id, "test")["words"]
    assert owners[0].as_py()[:3] == [0, 0, 1]
    assert units.spans(store, task, entry)["evidence"][0].tolist() == [0, 0, 0, 2]
    scores = np.random.default_rng(0).normal(size=words.vocabulary_size)
    for row, word_of_piece in zip(words.rows("test"), owners.to_pylist(), strict=True):
        by_piece = np.exp(pieces.scores(scores)[pieces.document(row)])
        assert np.bincount(word_of_piece, by_piece) == pytest.approx(np.exp(scores[words.document(row)]))

    training, *others = make_room(store.files, [(entry, pieces)], 1e9)[0]
    for pack in others:
        pack.write(store.files, np.zeros(1))
    store.files.write("cache/states/another-model-5.safetensors", b"")
    assert len(make_room(store.files, [(entry, pieces)], 1e9)[0]) == 1
    assert len(store.files.names("cache/states")) == 3
    wanted, left_out = make_room(store.files, [(entry, pieces)], 2 * 20 * pieces.lengths[training.rows].sum())
    assert ([pack.name for pack in wanted], left_out, store.files.names("cache/states")) == ([training.name], 2, [])


@pytest.fixture
def plan_custom(tmp_path):
    shutil.copy(own_model.__file__, tmp_path / "layers.py")
    (tmp_path / "mine.py").write_text("import layers\ndef build():\n    return layers.Coder(1, 97, 5)\n")
    torch.save(own_model.Coder(1, 97, 5).state_dict(), tmp_path / "weights.pt")
    return lambda **keys: plan(tmp_path, task={"models": {"model": "mine:build", "weights": "weights.pt"} | keys})


def test_an_own_model_trains_nothing_and_its_id_follows_its_code_and_weights(plan_custom, tmp_path):
    planned = plan_custom()
    (trial,) = planned.manifest.cards
    assert planned.manifest.tasks["ward"].test_documents == 120
    assert "adversary" in trial.analyses
    curved = plan_custom(linear=False).manifest.cards[0]
    assert curved.analyses.keys() & {"adversary", "search"} == {"search"}
    assert trial_id(plan_custom(name="other")) == trial.trial_id
    (tmp_path / "layers.py").write_text((tmp_path / "layers.py").read_text().replace(".tanh()", ".sigmoid()"))
    changed = trial_id(plan_custom())
    torch.save(own_model.Coder(1, 97, 5).state_dict(), tmp_path / "weights.pt")
    assert len({trial.trial_id, changed, trial_id(plan_custom())}) == 3


def test_a_package_reaches_a_process_that_lacks_it_and_counts_in_every_models_id(plan_custom, tmp_path):
    (package := tmp_path / "lab").mkdir()  # with no __init__.py
    (package / "parts.py").write_text("import functools\n@functools.cache\ndef gain():\n    return 2\n")
    code = """import lab.parts, layers
class Model(layers.Coder):
    def __init__(self):
        super().__init__(1, 97, 5)
    def encode(self, embeddings):
        return lab.parts.gain() * embeddings
"""
    for name in "ab":
        (package / f"{name}.py").write_text(code)
    models = [{"model": f"lab.{name}:Model", "weights": "weights.pt", "name": name} for name in "ab"]
    first = plan(tmp_path, task={"models": models})
    (package / "parts.py").write_text("def gain():\n    return 3\n")
    second = plan(tmp_path, task={"models": models})
    assert len(first.imported) == len(second.imported) == 2
    assert not {model for _, model in first.imported} & {model for _, model in second.imported}

    shutil.rmtree(package)
    script = "import pickle, sys; assert pickle.load(sys.stdin.buffer).unpack().encode(21) == 42"
    shipment = pickle.dumps([*first.imported.values()][1].for_workers)
    assert subprocess.run([sys.executable, "-c", script], input=shipment).returncode == 0


def test_code_that_is_edited_after_a_prediction_is_read_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, out = pd.DataFrame(note_rows(10))[["text", "sick"]], tmp_path / "out"

    def checked(risk):
        (tmp_path / "revised.py").write_text(f"def rule(texts):\n    return [{risk} for text in texts]\n")
        return raysweep.check(
            "revised:rule", frame, text="text", label="sick", out=out, overrides=["audit.analyses=[]"]
        )

    raysweep.predict(checked(0.5).trials["trial_id"][0], frame, out=out)
    assert np.stack(checked(0.125).instances["predictions"]) == pytest.approx(0.125)
    assert "revised" not in sys.modules


def test_an_own_model_that_cannot_be_used_is_refused(plan_custom, tmp_path):
    safetensors.torch.save_file(own_model.Coder(2, 97, 5).state_dict(), tmp_path / "two.safetensors")
    torch.save(own_model.Coder(1, 97, 5), tmp_path / "whole.pt")
    safetensors.torch.save_file(own_model.Coder().state_dict(), tmp_path / "many.safetensors")
    for message, keys in {
        r"queries.weight should be \(1, 5\) and is \(2, 5\)": {"weights": "two.safetensors"},
        "must hold a state_dict and nothing else": {"weights": "whole.pt"},
        r"\(documents, labels\), here \(1, 1\), and gave \(1, 25\)": {
            "model": "layers:Coder",
            "weights": "many.safetensors",
        },
        "No module named 'absent'": {"model": "absent:build"},
        "called with no arguments": {"model": "layers:train"},
        "expected MODULE:NAME": {"model": "mine.py:build"},
    }.items():
        with pytest.raises(InputError, match=message):
            plan_custom(**keys)


def explained(folder, rows, **dialect):
    notes = [row | {"text": "No fever, Zyxwv's dry cough", "case": f"0{n}"} for n, row in enumerate(note_rows(8))]
    notes = [row | {"text": f"Seen on day {n}"} if n < 4 else row for n, row in enumerate(notes)]
    notes = [row | {"sick": n % 2, "split": ["train", "dev", "test", "test"][n // 2]} for n, row in enumerate(notes)]
    write_csv(folder / "shap.csv", rows, **dialect)
    task = {"id": "case", "split": "split", "explanations": {"SHAP": "shap.csv"}}
    return plan(folder, notes, task).cohorts["ward"].explanations[["document", "start", "end", "score"]].to_numpy()


def tokens(text, case="05"):
    return [{"case": case, "token": token, "score": number} for number, token in enumerate(text.split())]


def test_scores_line_up_by_place_or_by_token(tmp_path):
    spans = [(0, 2), (3, 6), (6, 8), (10, 15), (16, 17), (18, 21), (22, 27)]
    wanted = [[1, *span, number] for number, span in enumerate(spans)]
    by_token = tokens("no fév ##er zyxwv s Ġdry cough") + tokens("not of the test set", case="00")
    assert explained(tmp_path, by_token).tolist() == wanted
    marked = explained(tmp_path, tokens("[CLS] ▁No ▁ fever Ċ Zyxwv's dry cough [SEP]"))
    assert marked[marked[:, 1] < marked[:, 2], 1].tolist() == [0, 3, 10, 18, 22]
    by_place = [{"Case": "05", "Start": a, "End": b, "Score": f"{n},0"} for n, (a, b) in enumerate(spans)]
    assert explained(tmp_path, by_place[::-1], delimiter=";").tolist() == wanted


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (tokens("no zyxwv"), "line 3, column 'token': expected the text's next token, from character 2"),
        (tokens("no fever"), "all 27 characters of this document, and they stop at 8"),
        (tokens("no", case="5"), "line 2, column 'case': no example"),
        (tokens("no", case="01"), "none is in the test set"),
        ([{"case": "05", "start": 22, "end": 28, "score": 1}], "≤ 27, the text's length, and got 22 to 28"),
        ([{"case": "05", "start": 4, "end": 9, "score": 1, "token": "fever"}], "counted from 0"),
        ([{"case": "05", "start": 3, "end": 8, "score": 1}] * 2, "line 3, column 'score': an earlier row"),
        ([{"case": "05", "start": 3, "end": 8, "score": ""}], "the cell is empty"),
        ([{"case": "05", "score": 1}], "expected the columns start and end, or token"),
    ],
)
def test_scores_that_do_not_line_up_are_refused_without_quoting_the_note(tmp_path, rows, message):
    with pytest.raises(InputError, match=message) as raised:
        explained(tmp_path, rows)
    assert not re.search("fever|zyxwv", str(raised.value), re.IGNORECASE)


def test_scores_under_an_explainers_own_names_may_stop_where_the_model_stopped_reading(tmp_path):
    rows = [{"case": "05", "Word": word, "Attribution": 1} for word in ("[CLS]", "no", "[UNK]", ",", "[SEP]")]
    assert [span for _, *span, _ in explained(tmp_path, rows).tolist() if span[0] < span[1]] == [[0, 2], [3, 8], [8, 9]]


@pytest.mark.parametrize(
    "held", ["self.bert(torch.tensor([[1]]), output_hidden_states=True)", "self.hold = lambda: LOCK"]
)
def test_a_model_that_can_be_copied_but_not_pickled_reaches_the_workers(plan_custom, bert, tmp_path, held):
    code = f"""import layers, threading, torch, transformers
LOCK = threading.Lock()
class Model(layers.Coder):
    def __init__(self):
        super().__init__(1, 97, 5)
        self.bert = transformers.AutoModel.from_pretrained({str(bert)!r})
        {held}
"""
    (tmp_path / "held.py").write_text(code)
    weights = own_model.Coder(1, 97, 5).state_dict()
    pretrained = safetensors.torch.load_file(bert / "model.safetensors")
    torch.save(weights | {f"bert.{name}": value for name, value in pretrained.items()}, tmp_path / "held.pt")
    (imported,) = plan_custom(model="held:Model", weights="held.pt").imported.values()
    if "hidden" in held:
        shutil.rmtree(bert)  # a worker may be on another machine
    script = f"""import pickle, sys, torch
module = pickle.load(sys.stdin.buffer).unpack()
assert module.queries.weight.tolist() == {weights["queries.weight"].tolist()}
assert len(module.bert(torch.tensor([[1]]), output_hidden_states=True).hidden_states) == 2
"""
    assert subprocess.run([sys.executable, "-c", script], input=pickle.dumps(imported.for_workers)).returncode == 0
