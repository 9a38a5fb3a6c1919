"""Does the rule for evidence find what a model is known to read, and nothing where a model reads no finding?

python -m analysis.constructed_evidence DATA/tcga_pathology.csv.gz

The models are made up, and the notes are real. A finding is a made-up word that is put into one of a note's passages.
"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
import pandas as pd
from scipy.special import ndtri

from raysweep.arrays.sentences import sentence_starts
from raysweep.evidence.cases import NoteCase, StandIns
from raysweep.evidence.passages import Passages
from raysweep.evidence.rule import Inquiry

Model = Callable[[str], float]
"""Calibrated log odds, which flag from 0."""
FINDINGS, HEADING, POOL = ("xantrosis", "velmora", "quintaria"), "REPORT OF THE LABORATORY.\n\n", 100


def marked(note: str, words: Sequence[str], rng: np.random.Generator) -> str:
    passages = Passages.of(note)
    for place, word in zip(np.sort(rng.choice(len(passages), len(words), replace=False))[::-1], words, strict=True):
        end = re.compile(r"\w+").search(note, passages.starts[place]).end()  # type: ignore[union-attr]
        note = f"{note[:end]} {word}{note[end:]}"
    return note


def noise(key: str) -> float:
    return float(ndtri((crc32(key.encode()) + 0.5) / 2**32))


def step(holds: object) -> float:
    return 3.0 if holds else -3.0


def any_finding(text: str) -> float:
    return step(any(word in text for word in FINDINGS))


def both_findings(text: str) -> float:
    return step(all(word in text for word in FINDINGS[:2]))


def with_findings(notes: Sequence[str]) -> Iterator[tuple[str, Model, list[str]]]:
    """Each model's name, and notes of which about half are flagged."""
    rng = np.random.default_rng(0)

    def some(choices: Sequence[Sequence[str]]) -> list[str]:
        return [marked(note, choices[int(rng.integers(len(choices)))], rng) for note in notes]

    one, two, three = (FINDINGS[:count] for count in (1, 2, 3))
    yield "OR of three", any_finding, some([(), (), (), one, two, three])
    yield "OR, under noise", lambda text: any_finding(text) + noise(text) / 4, some([(), (), (), one, two, three])
    yield "AND of two", both_findings, some([(), one, two[1:], two, two, two])


def without_findings(notes: Sequence[str]) -> Iterator[tuple[str, Model, list[str]]]:
    def around_median(measure: Callable[[str], float], scale: float) -> Model:
        values = np.log1p([*map(measure, notes)])
        middle, spread = np.median(values), values.std()
        return lambda text: scale * (np.log1p(measure(text)) - middle) / spread

    plain = list(notes)
    for scale in (0.5, 2, 6):
        yield f"noise, by a hash, times {scale}", lambda text, by=scale: by * noise(text), plain  # type: ignore[misc]
    yield "noise, by a hash of its words in any order", lambda text: 2 * noise(" ".join(sorted(text.split()))), plain
    yield "noise, by a hash of its first 200 characters", lambda text: 2 * noise(text.strip()[:200]), plain
    yield "noise, by a hash of its last 50 words", lambda text: 2 * noise(" ".join(text.split()[-50:])), plain
    lengths: dict[str, Callable[[str], float]] = {
        "words": lambda text: len(text.split()),
        "characters": len,
        "lines": lambda text: text.count("\n"),
        "sentences": lambda text: len(sentence_starts(text)),
        "stops": lambda text: len(re.findall(r"[.!?]\s", text)),
    }
    shapes: dict[str, Callable[[str], float]] = {
        "its longest line": lambda text: max(map(len, text.split("\n"))),
        "its longest sentence": lambda text: max(len(part.split()) for part in re.split(r"[.!?]\s", text)),
        "lines a word": lambda text: 100 * text.count("\n") / len(text.split()),
    }
    for name, measure in shapes.items():
        yield name, around_median(measure, 4), plain
    for name, measure in lengths.items():
        for scale in (1, 8):
            yield f"length in {name}, times {scale}", around_median(measure, scale), plain
    yield "whether its length is even", lambda text: step(len(text) % 2), plain

    flagged = [Passages.of(note).texts for note in notes[::2]]
    firsts = {passages[0] for passages in flagged} - {Passages.of(note).texts[0] for note in notes[1::2]}
    yield "whether the first passage is in place", lambda text: step(text.lstrip().startswith(tuple(firsts))), plain
    joins = {" ".join(f"{its[len(its) // 2 - 1][-25:]} {its[len(its) // 2][:25]}".split()) for its in flagged}
    yield "one fragile join", lambda text: step(any(map(" ".join(text.split()).__contains__, joins))), plain

    rng = np.random.default_rng(0)
    unmarked = [marked(note, FINDINGS[: number % 2], rng) for number, note in enumerate(notes)]
    headed = [HEADING + note for note in unmarked]
    yield (
        "a heading that every note has",
        lambda text: step(HEADING.strip() in text and not any_finding(text) > 0),
        headed,
    )
    yield "the absence of a finding", lambda text: -any_finding(text), unmarked
    everywhere = [re.sub(r"\.\s", f" {FINDINGS[0]}. ", note) if n % 2 else note for n, note in enumerate(notes)]
    long_enough = around_median(len, 1)
    yield (
        "length, and the absence of what stand-ins bring in",
        lambda text: long_enough(text) + 0.5 - 6 * (FINDINGS[0] in text),
        everywhere,
    )


@dataclass(frozen=True)
class Tried:
    tier: str | None
    shown: str
    passages: list[str]
    note: str
    calls: int


def tried(model: Model, notes: Sequence[str], most: int) -> Iterator[Tried]:
    """For the flagged notes, by leave-one-out's ranking."""
    scores = np.array([*map(model, notes)])
    pool = StandIns.of([note for note, score in zip(notes, scores, strict=True) if score < 0][:POOL], "sentence")
    for number in np.flatnonzero(scores >= 0)[:most]:
        note = Passages.of(notes[number])
        case = NoteCase(note, np.ones(len(note), bool), pool, np.ones(len(pool.notes), bool))
        inquiry = Inquiry(case, lambda texts: np.array([*map(model, texts)]), scores[number])  # type: ignore[arg-type]
        ranking, before = np.argsort(-inquiry.leave_one_out(), kind="stable").tolist(), inquiry.calls
        outcome = inquiry.outcome(ranking)
        shown = " ".join(note.text[start:end] for start, end in case.spans(outcome.chosen))
        yield Tried(
            outcome.tier, shown, [note.texts[unit] for unit in outcome.chosen], note.text, inquiry.calls - before
        )


def accuracy(results: Sequence[Tried]) -> dict[str, float]:
    """Precision is by passages, and recall by findings."""
    covered = [result for result in results if result.tier]
    shown, present = (
        sum(word in getattr(one, part) for one in covered for word in FINDINGS) for part in ("shown", "note")
    )
    return {
        "coverage": len(covered) / len(results),
        "precision": float(np.mean([any_finding(passage) > 0 for result in covered for passage in result.passages])),
        "recall": shown / present,
    }


def long_notes(table: str, count: int) -> list[str]:
    """Of enough passages to hold three findings in under half of them, and not so many as to be slow."""
    notes = pd.read_csv(table)["text"].sample(frac=1, random_state=0)[: 2 * count]
    return [note for note in notes if (its := Passages.of(note)).grain == "sentence" and 12 <= len(its) <= 100][:count]


def main(table: str, patients: str = "250") -> None:
    notes, false, total = long_notes(table, 2 * int(patients) + POOL), 0, 0
    for name, model, its_notes in with_findings(notes):
        figures = accuracy(results := list(tried(model, its_notes, int(patients))))
        print(f"{name}: " + ", ".join(f"{key} {value:.1%}" for key, value in figures.items()) + f", of {len(results)}")
    for name, model, its_notes in without_findings(notes):
        tiers = [result.tier for result in tried(model, its_notes, int(patients))]
        false, total = false + sum(map(bool, tiers)), total + len(tiers)
        print(f"{name}: evidence for {sum(map(bool, tiers))} of {len(tiers)}", flush=True)
    print(f"All models with no finding: {false} of {total:,}")


if __name__ == "__main__":
    main(*sys.argv[1:])
