"""Character spans that mark the true evidence for a label."""

import json
from collections.abc import Sequence

import pandas as pd

from raysweep.data.cohort import note_offsets

Spans = dict[str, list[list[int]]]
"""[start, end) pairs, by the label that they are evidence for."""


def parse_spans(cell: str) -> Spans:
    return json.loads(cell)


def evidence_in_examples(notes: pd.DataFrame, spans: pd.Series, labels: Sequence[str]) -> pd.DataFrame:
    """Move the spans of each note, indexed as `notes` is, to their places in its example's text."""
    offsets, examples = note_offsets(notes).to_dict(), notes["example"].to_dict()
    rows = [
        (examples[note], number, offsets[note] + start, offsets[note] + end)
        for note, by_label in spans.items()
        for number, label in enumerate(labels)
        for start, end in by_label.get(label, ())
    ]
    return pd.DataFrame(rows, columns=["example", "label", "start", "end"], dtype=int)
