"""Which of a note's words the report holds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from raysweep.report.cases import Case, TaskTokens
from raysweep.results.leanings import LEAST_PATIENTS
from raysweep.results.names import spelt_out

MOST_WORDS, MOST_SHARE = 8, 0.05


@dataclass(frozen=True)
class Wording:
    words: dict[int, str]
    """By token. The rest are hidden."""
    gaps: dict[int, str]
    """What comes before a token, where that is not one space."""


def without_digits(word: str) -> str:
    """A word of the vocabulary, as the report gives it. A clinical term could as well be a login or a bed."""
    return "[term]" if any(map(str.isdigit, word)) else spelt_out(word)


def wordless(_: TaskTokens) -> Callable[[Case], Wording]:
    return lambda _: Wording({}, {})


def redacted(tokens: TaskTokens) -> Callable[[Case], Wording]:
    """Words come from the vocabulary and never from the note, so they keep neither case nor digits."""
    words, shared = tokens.vocabulary["word"].to_numpy(), tokens.vocabulary["patients"].to_numpy() >= LEAST_PATIENTS

    def wording(case: Case) -> Wording:
        most = min(MOST_WORDS, int(np.ceil(MOST_SHARE * len(case.ids))))
        relevant = {
            int(token)
            for weights in (*case.weights.values(), *(np.abs(one.scores) for one in case.recommended))
            for token in np.argsort(-weights, kind="stable")[:most]
            if weights[token] > weights.min() and shared[case.ids[token]]
        }
        shown = {token: words[case.ids[token]] for token in sorted(relevant)}
        return Wording({token: without_digits(word) for token, word in shown.items()}, {})

    return wording


def verbatim(tokens: TaskTokens) -> Callable[[Case], Wording]:
    texts = tokens.store.table("cohort", tokens.task.cohort_id, "texts")["text"]
    places = tokens.store.table("tokens", tokens.task.inputs_id, "test", ["starts", "ends"])

    def wording(case: Case) -> Wording:
        text = texts[case.position].as_py()
        starts, ends = (places[name][case.position].as_py() for name in ("starts", "ends"))
        gaps = ["… " if text[: starts[0]].strip() else "", *(text[a:b] for a, b in zip(ends, starts[1:], strict=False))]
        words = (text[start:end] for start, end in zip(starts, ends, strict=True))
        return Wording(dict(enumerate(words)), {token: gap for token, gap in enumerate(gaps) if gap != " "})

    return wording
