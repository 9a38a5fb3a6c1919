"""A whole sweep and the benchmark, on a GPU machine that has PyTorch's usual stack and pydantic: no Ray or spaCy.

python -m analysis.on_gpu tokenise DATA FOLDER    # where raysweep is installed; then copy FOLDER and the table
python -m analysis.on_gpu run DATA FOLDER

Evidence is left out, as it tokenises as it goes.
"""

import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path

import torch

import raysweep
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.tokeniser import TokenCache
from raysweep.jobs import TABLES
from raysweep.report.build import build_report
from raysweep.space.load import Paths, load_space
from raysweep.store.parts import create_store
from raysweep.sweep.run import planned_sweep


def tokenise(space: str, data: Path, out: str, overrides: list[str]) -> None:
    loaded, path = load_space(space, overrides)
    with planned_sweep(loaded, Paths(path, data), out, dry_run=True) as sweep:
        notes = [cohort for cohort in sweep.plan.cohorts.values() if isinstance(cohort, Cohort)]
        count = TokenCache(create_store(sweep.files, TABLES).files, loaded.notes.tokens).fill(notes)
    print(f"Tokenised {count:,} notes into {out}.")


def run(space: str, data: Path, out: str, overrides: list[str]) -> None:
    began = time.monotonic()
    results = raysweep.run(space, out, data, overrides=[*overrides, "audit.evidence_sample=0"])
    build_report(out, None)
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "NO GPU"
    print(f"{card}, PyTorch {torch.__version__}: the sweep and its report took {time.monotonic() - began:,.0f} s.")
    print(results.trials.groupby(["encoder", "attention", "device"])[["seconds", "roc_auc"]].mean().round(3))
    if not results.finished:
        sys.exit("The sweep did not finish.")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["tokenise", "run"])
    parser.add_argument("data", type=Path)
    parser.add_argument("folder")
    parser.add_argument("--space", default="tcga")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    (run if options.step == "run" else tokenise)(options.space, options.data, options.folder, options.set)
    if options.step == "run" and torch.cuda.is_available():
        subprocess.run([sys.executable, "-m", "analysis.bench", "--device", "cuda"], check=True)


if __name__ == "__main__":
    main()
