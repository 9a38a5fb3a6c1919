"""Write a tiny, synthetic sweep that was stopped in mid-trial, with its inputs, as this version stores it.

python -m tests.compatibility.make_store tests/compatibility/format-N.tar.xz    # once a format; never replace one
"""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import safetensors.torch
import yaml

from analysis import own_model
from raysweep.data.tables.cells import SYNTHETIC_COLUMN
from raysweep.data.text.parts import load_corpus
from raysweep.models.fitting import seeded
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import Store
from raysweep.trials.classifier import ClassifierTrial
from raysweep.trials.context import Context
from raysweep.trials.kinds import load_manifest
from tests.tables import hourly_rows, hourly_space, note_rows, run, tiny_space, write_csv


def write_inputs(folder):
    hourly = yaml.safe_load(hourly_space(folder, [row | {SYNTHETIC_COLUMN: 1} for row in hourly_rows(12)]).read_text())
    (folder / "hourly.yaml").unlink()
    rows = [row | {SYNTHETIC_COLUMN: 1} for row in note_rows(60)]
    write_csv(
        folder / "marks.csv", [{"doc_id": n, "label": "sick", "start": 0, "end": 4, "score": 1} for n in range(1, 61)]
    )
    (folder / "mine.py").write_text(
        Path(own_model.__file__).read_text() + "\n\ndef small():\n    return Coder(2, 97, 4)\n"
    )
    with seeded(0):
        safetensors.torch.save_file(own_model.Coder(2, 97, 4).state_dict(), folder / "mine.safetensors")
    table = {"path": "notes.csv", "text": "text", "group": "patient", "labels": ["sick", "old"]}
    own = {"models": {"model": "mine:small", "weights": "mine.safetensors"}, "explanations": {"marks": "marks.csv"}}
    return tiny_space(
        folder,
        rows,
        tasks={"ward": table, "theirs": table | own, **hourly["tasks"]},
        notes={"encoders": [{"name": "bilstm", "attention": "additive"}, {"name": "cnn", "attention": "labelwise"}]},
        audit={"sample": 4, "sample_labels": 1, "integration_steps": 2},
        challenge={"lambda_adversary": [0]},
        temporal=hourly["temporal"]
        | {"lambda_aware": [1], "lambda_agnostic": [], "lambda_shuffled": [], "decoder_size": 4, "observer_size": 4}
        | {"search": {"trials": 2, "ranges": {"lambda": [2, 3]}}},
    )


def interrupt(out):
    """Leave the last classifier of `ward` with one epoch done."""
    store = Store(ArrowFiles(str(out)))
    manifest = load_manifest(store, "")
    trial = next(trial for trial in manifest.of(ClassifierTrial) if trial.encoder == "cnn")
    context = Context(store, manifest.tasks, {}, lambda part: load_corpus(store, part), 32_768)
    fit = trial.fit(context, "cpu")
    fit.run_epoch()
    store.save_checkpoint(trial.trial_id, fit.checkpoint())
    ids = [trial.trial_id, trial.config_id, manifest.verdicts.pop(trial.config_id)]
    for part in (*ids, *(analysis.analysis_id for analysis in trial.analyses.values())):
        for path in (*out.glob(f"parts/*/{part}*"), *out.glob(f"*/part-{part}.parquet")):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    manifest.save(store)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, tarfile.open(sys.argv[1], "x:xz") as archive:
        folder = Path(name)
        run("tune", "--space", write_inputs(folder), "--out", folder / "out", PYTHONDONTWRITEBYTECODE="1")
        interrupt(folder / "out")
        archive.add(folder, ".")
