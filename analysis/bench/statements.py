"""The advised method against ContextCite on real statements: how far each one's top three drop, and for what tokens.

python -m analysis.bench.statements mts_dialog.csv.gz HuggingFaceTB/SmolLM2-360M-Instruct
"""

import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from scipy.stats import sem, t

import raysweep
from analysis.bench.context_cite import attributions
from analysis.planted_statements import PROMPT
from raysweep.evidence.tracing import Pair, Tracer
from raysweep.models.pretrained.hub import Saved, locate
from raysweep.models.prompted.loading import LanguageModel
from raysweep.models.writing.local import LocalWriter
from raysweep.models.writing.visit import Visit
from raysweep.store.files import MemoryFiles
from raysweep.store.memory import StoredMemory

_VISITS, _STATEMENTS, _TOP = 20, 3, 3


def pairs(table: str) -> list[Pair]:
    """Short visits with enough units for a top three to be a choice, each with its note's first statements."""
    rows = pd.read_csv(table)
    whole = pd.Series([Pair(row.dialogue.strip(), row.note.strip()) for row in rows.itertuples()])
    fitting = whole[[6 <= len(pair.units) <= 9 and len(pair.source.split()) <= 130 for pair in whole]]
    long_enough = (pair for pair in fitting.sample(frac=1, random_state=0) if len(pair.statements) >= _STATEMENTS)
    return [Pair(pair.source, pair.output[: pair.statements[_STATEMENTS - 1].end]) for pair in long_enough][:_VISITS]


def top_drops(
    writer: LocalWriter, pair: Pair, scores: np.ndarray, memory: StoredMemory
) -> Iterator[tuple[float, float]]:
    """For each statement: scored alone, as raysweep ranks; and after the earlier output, as ContextCite does."""
    alone, so_far = [one.text for one in pair.statements], [pair.output[: one.end] for one in pair.statements]
    visit = Visit(writer, memory, pair.units, alone + so_far)
    for number, own in enumerate(scores):
        variants = visit.whole, visit.without(*np.argsort(-own, kind="stable")[:_TOP])
        texts = number, len(alone) + number, *([len(alone) + number - 1] if number else [])
        found = visit.scores((variant, text) for variant in variants for text in texts)
        itself, with_earlier, *earlier = (found[variants[0], text] - found[variants[1], text] for text in texts)
        yield itself, with_earlier - sum(earlier)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("model")
    parser.add_argument("--out", default=tempfile.mkdtemp())
    options = parser.parse_args()
    visits, keys = pairs(options.table), {"text": "source", "output": "output", "group": "none", "prompt": PROMPT}
    frame = pd.DataFrame([(pair.source, pair.output) for pair in visits], columns=["source", "output"])
    board = raysweep.check(options.model, frame, out=options.out, **keys).leaderboard  # type: ignore[arg-type]
    print(board[["method", "share", "replacement_share", "over_overlap", "answer", "passes"]].round(2).to_string())
    method, folder = board["recommendation"].iloc[0], locate(options.model, None, [], options.model)[0]
    language, counts, rows = LanguageModel.of(Saved(folder, folder), options.model), [], []
    language.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: counts.append(ids[0].numel()))
    writer = LocalWriter(language, PROMPT, 1)
    for number, pair in enumerate(visits):
        counts.clear()
        memory = StoredMemory(MemoryFiles(), "")
        sides = {method: (Tracer(writer, memory).scores(pair, method, number), sum(counts))}
        with torch.no_grad():
            spans = [statement[:2] for statement in pair.statements]
            sides["ContextCite"] = attributions(
                language.model, language.tokeniser.own, PROMPT, pair.units, pair.output, spans
            )
        for name, (scores, tokens) in sides.items():
            rows.append((name, number, *np.mean(list(top_drops(writer, pair, scores, memory)), axis=0), tokens))
    found = pd.DataFrame(rows, columns=["method", "visit", "alone", "after the earlier output", "tokens"])
    print(found.drop(columns="visit").groupby("method").mean().round(2).to_string())
    both = found.set_index(["method", "visit"]).drop(columns="tokens")
    for name, gains in (both.loc[method] - both.loc["ContextCite"]).items():
        low, high = t.interval(0.95, len(gains) - 1, gains.mean(), sem(gains))
        print(f"{method} less ContextCite, {name}: {gains.mean():.2f} nats ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
