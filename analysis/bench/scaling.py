"""`python -m analysis.bench.scaling`: a worker's time and memory with ten times the documents, or their length."""

import re
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

from analysis.bench.workload import TOKEN_CAP, Workload
from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Extras
from raysweep.audit.run import audit_documents
from raysweep.models.fitting import denormals_flushed
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
from raysweep.models.process import prepare_process
from raysweep.space.schema import Audit

_MODELS = [("bilstm", "additive"), ("cnn", "additive"), ("projection", "additive"), ("projection", "uniform")]
_SIZES = [(16, 2_000), (160, 2_000), (16, 20_000)]
_ERASED = 8  # one document in this many


def measure(stream: np.ndarray, encoder: str, attention: str, documents: int, tokens: int) -> tuple[float, ...]:
    """The seconds of an epoch and of the default audit, and this process's peak memory in GB."""
    workload, audit = Workload(stream, torch.device(prepare_process(1, False)), tokens), Audit()
    fit = ClassifierFit(
        workload.model(encoder, attention),
        workload.corpus(documents, "train"),
        TrainingSettings(),
        seed=0,
        token_cap=TOKEN_CAP,
    )
    rows, test = np.arange(documents), workload.corpus(documents, "test")
    names = [name for name in audit.analyses if attention != "uniform" or ANALYSES[name].on_baselines]
    requests = dict.fromkeys(names, audit.model_dump())
    extras = Extras(word_scores=np.ones(workload.words), sample=(rows[:, None] % _ERASED == 0).astype(float))
    with denormals_flushed():
        fit.accumulate_gradients(rows[: TOKEN_CAP // tokens])  # the first pass of this size is slow
        started = time.perf_counter()
        for batch in rows.reshape(-1, 16):
            fit.accumulate_gradients(batch)
            fit.optimiser.step()
    trained = time.perf_counter()
    audit_documents(fit.model.requires_grad_(False), test, rows, requests, token_cap=TOKEN_CAP, extras=extras)
    return trained - started, time.perf_counter() - trained, peak_gigabytes()


def peak_gigabytes() -> float:
    """From Linux's own record, as `ru_maxrss` starts at the parent's peak."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e6


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=Path, help="a CSV file whose `text` column gives the words")
    parser.add_argument("--only", default="", help="run the encoders whose name holds this text")
    options = parser.parse_args()
    stream = Workload.of(options.notes, torch.device(prepare_process(1, False))).stream
    print("| Model | Documents × tokens | An epoch | The audit | Peak memory |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for model in (model for model in _MODELS if options.only in model[0]):
            found = [fresh.submit(measure, stream, *model, *size).result() for size in _SIZES]
            for (documents, tokens), (*times, memory) in zip(_SIZES, found, strict=True):
                cells = [f"{taken:.2f} s ({taken / least:.1f}×)" for taken, least in zip(times, found[0], strict=False)]
                print(f"| {', '.join(model)} | {documents} × {tokens:,} | {' | '.join(cells)} | {memory:.2f} GB |")


if __name__ == "__main__":
    main()
