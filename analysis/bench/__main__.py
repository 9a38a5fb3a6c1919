"""`python -m analysis.bench`, or `make bench`. It needs neither Ray nor spaCy."""

import logging
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from analysis.bench import audits, classifier, prompted, retain, training, verdicts
from analysis.bench.timing import Contest, table_row
from analysis.bench.workload import Workload
from raysweep.models.process import prepare_process

CONTESTS: dict[str, Callable[[Workload], Contest]] = {
    "BiLSTM training": partial(training.classifier, encoder="bilstm", target=50),
    "BiLSTM training, 500 tokens": partial(training.classifier, encoder="bilstm", target=5, short=True),
    "CNN training": partial(training.classifier, encoder="cnn", target=2),
    "Projection training": partial(training.classifier, encoder="projection", target=8),
    "Exact adversary": partial(audits.adversary, labels=1, target=1000),
    "25-label adversary": partial(audits.adversary, labels=25, target=50),
    "The paper's search": partial(audits.search, target=15),
    "Whole audit of a BiLSTM": partial(audits.whole_audit, target=40),
    "Leave-one-out, projection": partial(audits.deletions, encoder="projection", target=100),
    "Leave-one-out, CNN": partial(audits.deletions, encoder="cnn", target=20),
    "A classifier's methods and deletions": partial(classifier.methods_and_deletions, target=3),
    "Sentence ablation, causal model": partial(prompted.sentence_ablation, target=2),
    "RETAIN's training": partial(retain.training, target=2),
    "Paper B's training": partial(training.autoencoder, target=3),
}


def main() -> None:
    parser = ArgumentParser(description="Time raysweep beside the same methods written the usual way.")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--notes", type=Path, help="a CSV file whose `text` column gives the words")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="run the rows whose name holds this text, or `verdicts`")
    options = parser.parse_args()
    logging.getLogger("raysweep").setLevel(logging.ERROR)  # its models are made up, and have no skill
    device = torch.device(prepare_process(1, options.device == "cuda"))
    if device.type != options.device:
        parser.error("PyTorch finds no GPU")
    workload = Workload.of(options.notes, device)
    source = options.notes.name if options.notes else "Zipf's law (synthetic)"
    print(f"{device.type}, one thread; {workload.words:,} words from {source}; the median ratio, and its range\n")
    print("| Work | The usual way | raysweep | Ratio | Target | |\n|---|---|---|---|---|---|")
    for name, contest in CONTESTS.items():
        if options.only.lower() in name.lower():
            print(table_row(name, contest(workload), options.repeats), flush=True)
    if options.only.lower() in "arithmetic":
        _show_arithmetic(workload)
    if options.only.lower() in "events" and device.type == "cpu":
        from analysis.bench.events import show_scaling  # a bare GPU machine may lack DuckDB

        show_scaling()
    if options.only.lower() in "serving" and device.type == "cpu":
        from analysis.bench.serving import show_overheads  # or spaCy

        show_overheads(workload, options.repeats)
    if options.only.lower() in "server" and device.type == "cpu":
        from analysis.bench.served import show_concurrency

        show_concurrency()
    if options.only.lower() == "verdicts":  # it is long, and times nothing
        verdicts.show_answers()


def _show_arithmetic(workload: Workload) -> None:
    peak = training.matrix_rate(workload.device)
    print(f"\nTraining as a share of the matrix-multiply rate, {peak / 1e9:,.0f} GFLOP/s\n")
    print("| Encoder | In the products that raysweep does | In those that the usual way does |\n|---|---|---|")
    for encoder in ("bilstm", "cnn", "projection"):
        done, usual = training.arithmetic_rates(workload, encoder)
        print(f"| {encoder} | {done / peak:.0%} | {usual / peak:.0%} |", flush=True)


if __name__ == "__main__":
    main()
