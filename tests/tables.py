"""Small tables of notes, and running the commands as a user does."""

import csv
import gc
import io
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from random import Random
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import yaml

import raysweep
from raysweep.__main__ import main
from raysweep._cli.terminal import CONTINUED
from raysweep._util.log import log
from raysweep.models.custom.shipped_code import shipments_undone

_FILLER = "patient seen today stable plan continue fluids rest review morning dose oral chest clear alert diet".split()  # noqa: SIM905


def note_rows(count=120, seed=0):
    """Two notes a patient; the label is whether the note says "septic"."""
    rng = Random(seed)
    rows = []
    for number in range(count):
        words = rng.choices(_FILLER, k=rng.randint(8, 20))
        if positive := rng.random() < 0.4:
            words.insert(rng.randrange(len(words)), "septic")
        text = " ".join(words) + f', café "{number}";\nsigned Zyxwv{"q" * (number % 90)}.'
        rows.append({"patient": f"00{number // 2}7", "sick": int(positive), "old": number // 2 % 2, "text": text})
    return rows


def write_csv(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def tiny_space(folder, rows=None, task=None, **sections):
    write_csv(folder / "notes.csv", rows or note_rows())
    notes = {
        "encoders": ["projection"],
        "attention": ["additive"],
        "epochs": 3,
        "embedding_size": 8,
        "hidden_size": 8,
        "attention_size": 4,
        "learning_rate": 0.05,
        "min_documents": 3,
    }
    ward = {"source": "table", "path": "notes.csv", "text": "text", "labels": ["sick"], "group": "patient"}
    space = {"tasks": {"ward": ward | (task or {})}, "challenge": {"models": "none"}} | sections
    space |= {"notes": notes | sections.get("notes", {})}
    (folder / "space.yaml").write_text(yaml.safe_dump(space, sort_keys=False))
    return folder / "space.yaml"


def command_line(name, *arguments):
    return [sys.executable, "-m", f"raysweep.{name}", *map(str, arguments)]


def clean_environment(**added):
    """With no cluster to join, whatever this machine belongs to."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RAY", "AWS"))}
    return inherited | {"RAY_ADDRESS": "local", "AWS_EC2_METADATA_DISABLED": "true"} | added


class Printed(str):
    """With each sentence of a summary on one line again. `lines` are as they were printed."""

    def __new__(cls, text):
        unwrapped = super().__new__(cls, re.sub(rf"(?<=\S)\n{CONTINUED}(?=\S)", " ", text))
        unwrapped.lines = text.splitlines()
        return unwrapped


def run(name, *arguments, expect=0, **environment):
    """A command in this process, and so without Ray. Returns what it printed."""
    printed, variables = io.StringIO(), clean_environment(RAYSWEEP_ADDRESS="none", **environment)
    with ExitStack() as stack:
        stack.callback(os.umask, os.umask(0o022))
        for number in (signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.getsignal(number))
        stack.callback(gc.set_threshold, *gc.get_threshold())
        stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        stack.callback(log.setLevel, log.level)
        stack.enter_context(shipments_undone())
        stack.enter_context(patch.multiple(log, handlers=[], propagate=True))
        stack.enter_context(patch.dict(os.environ, variables, clear=True))
        stack.enter_context(patch.object(sys, "argv", ["python", name, *map(str, arguments)]))
        with redirect_stdout(printed), redirect_stderr(printed), pytest.raises(SystemExit) as ended:
            main()
    assert ended.value.code == expect, printed.getvalue()
    return Printed(printed.getvalue())


def run_alone(name, *arguments, expect=0, prefix=(), **environment):
    """A command in a process of its own. A sweep starts a private Ray, unless it is told otherwise."""
    done = subprocess.run(
        [*prefix, *command_line(name, *arguments)], capture_output=True, text=True, env=clean_environment(**environment)
    )
    assert done.returncode == expect, done.stdout + done.stderr
    return Printed(done.stdout + done.stderr)


def trained(output):
    return int(re.search(r"This run trained (\d+)", output)[1])


def hourly_rows(patients=30, seed=0):
    """Two pairs of variables that move together, with gaps, and two variables that hold nothing."""
    rng = Random(seed)
    rows = []
    for number in range(patients):
        heart, kidney = rng.uniform(-1, 1), rng.uniform(-1, 1)
        for hour in range(1 + number % 7):
            levels = {
                "pulse": 80 + 20 * heart,
                "pressure": 90 - 9 * heart,
                "urea": 9 + kidney,
                "creatinine": 2 + kidney,
            }
            values = {
                name: round(level + rng.random() / 9, 2) if rng.random() < 0.9 else "" for name, level in levels.items()
            }
            rows.append(
                {"patient": f"0{number}", "hour": hour, **values, "empty": "", "constant": 1, "died": int(kidney > 0)}
            )
    return rows


def hourly_space(folder, rows=None):
    write_csv(folder / "hours.csv", rows or hourly_rows())
    (folder / "prior.yaml").write_text("heart: [pulse, pressure, empty]\nkidney: [urea, creatinine]\n")
    task = {
        "source": "hourly",
        "path": "hours.csv",
        "group": "patient",
        "time": "hour",
        "outcome": "died",
        "prior": "prior.yaml",
    }
    temporal = {"lambda_aware": [0, 1], "lambda_agnostic": [1], "folds": 2, "epochs": 4, "batch_size": 4}
    (folder / "hourly.yaml").write_text(yaml.safe_dump({"tasks": {"icu": task}, "temporal": temporal}))
    return folder / "hourly.yaml"


def save_small_transformer(folder):
    """An untrained BERT that knows these notes' words, most of them in two pieces."""
    import transformers

    from raysweep.models.fitting import seeded
    from tests.helpers import small_network

    halves = [piece for word in (*_FILLER, "septic") for piece in (word[:3], f"##{word[3:]}")]
    pieces = list(dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *halves]))
    transformers.BertTokenizer({piece: number for number, piece in enumerate(pieces)}).save_pretrained(folder)
    with seeded(0):
        small_network(len(pieces)).save_pretrained(folder)
    return folder


def assert_same_tables(out, expected, rounded=()):
    """To the last digit, but for the `rounded` encoders."""
    tables = {"trials": ["trial_id"], "instances": ["trial_id", "doc_id"]}
    for table, keys in (tables | {"leaderboard": ["trial_id", "label", "predicted", "method"]}).items():
        found, wanted = (
            pd.read_parquet(folder / table)
            .drop(columns="seconds", errors="ignore")
            .sort_values(keys, ignore_index=True)
            for folder in (out, expected)
        )
        assert len(found)
        assert not found.duplicated(keys).any()
        exact = ~wanted["encoder"].isin(rounded)
        pd.testing.assert_frame_equal(found[exact], wanted[exact], check_exact=True)
        pd.testing.assert_frame_equal(found[~exact], wanted[~exact], rtol=1e-4, atol=1e-4)


def assert_as_stored(results, trial_id, data, out, tolerance=1e-6, **options):
    """What `predict` gives, once its predictions are shown to be the trial's own."""
    found = raysweep.predict(trial_id[:10], data, out=out, **options).set_index("doc_id")
    stored = results.instances[results.instances["trial_id"] == trial_id]
    own = found.loc[stored["doc_id"]]
    assert np.stack(own["predictions"]) == pytest.approx(np.stack(stored["predictions"]), abs=tolerance)
    return found
