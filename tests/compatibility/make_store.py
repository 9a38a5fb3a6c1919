"""Write a tiny, synthetic sweep of every kind of trial, with its inputs and predictions, as this version stores it.

python -m tests.compatibility.make_store tests/compatibility/VERSION.tar.xz    # once a release; never replace one
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import pandas as pd
import torch

import raysweep
from raysweep.data.tables.cells import SYNTHETIC_COLUMN
from tests.classifiers import save_classifier, save_language_model
from tests.series import TASK, events
from tests.tables import note_rows, run, tiny_space, write_csv

MARK = {SYNTHETIC_COLUMN: 1}
CODE = """import torch


def rule(texts):
    return [0.8 if "septic" in text else 0.1 + len(text) % 7 / 50 for text in texts]


class Lactate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(1))

    def embed(self, values, descriptors):
        return values.nan_to_num(0)

    def encode(self, embeddings):
        return embeddings

    def attend(self, states):
        return states[..., 0].softmax(dim=1)

    def logits(self, states, attention):
        return self.gain * (attention * states[..., 0]).sum(dim=1, keepdim=True) - 5
"""


def with_other_kinds(frame):
    """A category, a truth and an occurrence, beside the numbers."""
    first = frame[frame["variable"] == "marker"].drop_duplicates("patient")
    values = {"rhythm": ["Sinus", "AF"], "fed": ["yes", "no", "no"], "seen": [""]}
    more = [
        first.assign(variable=name, value=[own[n // 2 % len(own)] for n in range(len(first))])
        for name, own in values.items()
    ]
    return pd.concat([frame, *more]).assign(**MARK)


def write_inputs(folder):
    save_classifier(folder / "bert", hidden_size=4, intermediate_size=4, num_hidden_layers=1)
    save_language_model(folder / "llama")
    (folder / "released.py").write_text(CODE)
    torch.save({"gain": torch.ones(1)}, folder / "gain.pt")
    write_csv(folder / "few.csv", [row | MARK for row in note_rows(8, seed=2)])
    write_csv(folder / "north.csv", [row | MARK | {"patient": f"n{n}"} for n, row in enumerate(note_rows(10, seed=1))])
    with_other_kinds(events(40)).to_csv(folder / "events.csv", index=False)
    south = with_other_kinds(events(12, seed=1))
    south.assign(patient=south["patient"] + 100).to_csv(folder / "south.csv", index=False)

    table = {"path": "notes.csv", "text": "text", "group": "patient", "labels": ["sick"]}
    asked = {"llm": "llama", "prompt": "{text}\n\nSeptic?", "answers": ["stable", "septic"]}
    theirs = [{"classifier": "bert"}, asked, {"function": "released:rule", "units": "words"}]
    series = TASK | {"path": "events.csv", "descriptors": ["age"]}
    own_series = {"variables": ["lactate", "marker"], "models": {"model": "released:Lactate", "weights": "gain.pt"}}
    tasks = {
        "ward": table | {"external": {"north": "north.csv"}},
        "folded": table | {"folds": 2},
        "theirs": table | {"path": "few.csv", "models": theirs},
        "icu": series | {"external": {"south": "south.csv"}},
        "their icu": series | own_series | {"path": "south.csv"},
        "embedded": {key: series[key] for key in series if key != "labels"},
    }
    retrained = {"encoders": ["projection"]}
    return tiny_space(
        folder,
        [row | MARK for row in note_rows(120)],
        tasks=tasks,
        series={"encoders": "retain", "attention": "dot", "epochs": 1, "hidden_size": 4, "attention_size": 2, "c": 1},
        audit={"sample": 2, "integration_steps": 2, "permutations": 3, "analyses": ["permutation", "erasure"]},
        shortcuts=retrained | {"kinds": "single"},
        retrain=retrained | {"methods": "attention", "steps": 2},
        temporal={"lambda_agnostic": 1, "lambda_aware": [], "folds": 2, "epochs": 1, "dimensions": 2}
        | {"decoder_size": 4, "observer_size": 4},
    )


def write_predictions(folder):
    """Each model's, on a table of the archive."""
    trials, found = raysweep.open_results(folder / "out").trials, []
    for trial in trials.itertuples():
        table = "south.csv" if "icu" in trial.task else "north.csv"
        rows = raysweep.predict(trial.trial_id, folder / table, out=folder / "out")
        found.append(rows.assign(trial_id=trial.trial_id, table=table))
    pd.concat(found).to_parquet(folder / "predicted.parquet")
    embedded = raysweep.open_results(folder / "out").temporal["trial_id"][0]
    keys = "--set", "source=events", "--set", "group=patient", "--set", "time=hour"
    places = "--data", folder / "south.csv", "--to", folder / "embedded.parquet", "--out", folder / "out"
    run("embed", "--trial", embedded, *places, *keys)


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    with tempfile.TemporaryDirectory() as name, tarfile.open(sys.argv[1], "x:xz") as archive:
        folder = Path(name)
        run("tune", "--space", write_inputs(folder), "--out", folder / "out")
        write_predictions(folder)
        archive.add(folder, ".")
