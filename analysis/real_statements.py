"""Real notes' statements against the rule that traces them, and against its hardest control.

That is a statement from another visit's note on the same subject, cited after the fact to the unit most like it.

python -m analysis.real_statements mts_dialog.csv.gz HuggingFaceTB/SmolLM2-135M-Instruct
"""

import json
import tempfile
from argparse import ArgumentParser
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

import raysweep
from analysis.planted_statements import PROMPT
from raysweep.evidence.tracing import NO_SOURCE, USED, Pair

_SEEN = 50  # visits, which helped to choose the rule's thresholds
_OWN, _BORROWED, _MOST_WORDS = 3, 2, 200


def with_borrowed(visit: Any, others: pd.Series) -> dict[str, Any]:
    own, borrowed = ([one.text for one in Pair("", note).statements] for note in (visit.note, "\n".join(others)))
    note = "\n".join(f"- {text}" for text in own[:_OWN] + borrowed[:_BORROWED])
    pair = Pair(visit.dialogue.strip(), note)
    vectors = TfidfVectorizer(token_pattern=r"\w+").fit(pair.units)
    overlaps = vectors.transform([one.text for one in pair.statements]) @ vectors.transform(pair.units).T
    citations = [[int(unit) + 1] for unit in overlaps.toarray().argmax(axis=1)]
    return {"dialogue": pair.source, "note": note, "citations": json.dumps(citations), "own": len(own[:_OWN])}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("model")
    parser.add_argument("--visits", type=int, default=80)
    parser.add_argument("--out", default=tempfile.mkdtemp())
    options = parser.parse_args()
    rows = pd.read_csv(options.table).sample(frac=1, random_state=2)
    chosen = rows[rows["dialogue"].str.split().str.len() <= _MOST_WORDS][_SEEN : _SEEN + options.visits]
    by_section, rng = rows.drop(chosen.index).groupby("section")["note"], np.random.default_rng(0)
    cases = pd.DataFrame(
        with_borrowed(visit, by_section.get_group(visit.section).sample(_BORROWED, replace=True, random_state=rng))
        for visit in chosen.itertuples()
    )
    columns: Any = {"text": "dialogue", "output": "note", "citations": "citations", "group": "none", "prompt": PROMPT}
    found = raysweep.check(
        options.model, cases, out=options.out, overrides={"audit.analyses": []}, **columns
    ).statements
    is_own = found.groupby("document").cumcount() < cases["own"].to_numpy()[found["document"]]
    outcomes = {NO_SOURCE: found["status"] == NO_SOURCE, "citation used": found["citations"].str[0] == USED}
    kinds = is_own.map({True: "its own", False: "borrowed"})
    print(pd.DataFrame(outcomes).groupby(kinds).agg(["sum", "count", "mean"]).round(3).to_string())


if __name__ == "__main__":
    main()
