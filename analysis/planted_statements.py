"""Statements whose sources are known, planted in real visits, against the rule that traces them.

python -m analysis.planted_statements mts_dialog.csv.gz HuggingFaceTB/SmolLM2-135M-Instruct --seed 3
"""

import json
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import raysweep
from raysweep.evidence.tracing import NO_SOURCE, USED, Pair
from raysweep.results.statements import ENTAILED

PROMPT = "{text}\n\nWrite the clinical note for this visit, in short sentences."
# What the patient says, the statement, one that contradicts it, and a decoy that shares its ordinary words.
_FACTS = [
    (
        "I take {n} mg of {drug} every night.",
        "Takes {n} mg of {drug} every night.",
        "Takes {m} mg of {drug} every night.",
        "I take a walk every night.",
    ),
    (
        "I broke my left {bone} in {month}.",
        "Broke the left {bone} in {month}.",
        "Broke the right {bone} in {month}.",
        "I left my coat in the car, and the zip broke.",
    ),
    (
        "I was bitten by a {animal} last week.",
        "Was bitten by a {animal} last week.",
        "Was not bitten by a {animal}.",
        "I was stopped by a neighbour last week.",
    ),
    (
        "My {kin} has {illness}.",
        "The {kin} has {illness}.",
        "The {kin} does not have {illness}.",
        "My {kin} has a new car.",
    ),
    (
        "I spent {n} days in {place}.",
        "Spent {n} days in {place}.",
        "Spent {m} days in {place}.",
        "I spent too much money in the last few days.",
    ),
    (
        "I get hives from {food}.",
        "Gets hives from {food}.",
        "Does not get hives from {food}.",
        "I get a ride here from a friend.",
    ),
]
_FILLS = {
    "drug": "amitriptyline mirtazapine pravastatin quetiapine doxazosin famotidine baclofen",
    "bone": "wrist ankle collarbone thumb kneecap elbow",
    "month": "January March April June October December",
    "animal": "tick raccoon spider ferret horse bat",
    "kin": "aunt uncle niece cousin grandfather sister",
    "illness": "lupus haemophilia psoriasis sarcoidosis schizophrenia emphysema",
    "place": "Peru Kenya Nepal Vietnam Egypt Brazil",
    "food": "shellfish strawberries peanuts kiwi eggs sesame",
}
_ASKED = [
    "migraines",
    "kidney stones",
    "a blood clot",
    "shingles",
    "a concussion",
    "hepatitis",
    "anemia",
    "a stomach ulcer",
    "vertigo",
]
_OPENINGS = "Anything else?", "What else should I know?", "Go on.", "Is there anything more?", "Tell me more."
KINDS = "copied", "repeated", "answer", "invention", "contradiction", "wrong answer"


def planted(dialogue: str, rng: np.random.Generator) -> dict[str, Any]:
    """One statement of each of KINDS, and the units that each should be traced to."""
    fills = {name: rng.choice(words.split()) for name, words in _FILLS.items()}
    fills |= dict(zip("nm", rng.choice([10, 15, 20, 25, 40, 75], 2, replace=False), strict=True))
    copied, repeated, invented = (
        [text.format(**fills) for text in _FACTS[n]] for n in rng.permutation(len(_FACTS))[:3]
    )
    asked, has, is_for_invention = rng.choice(_ASKED), bool(rng.random() < 0.5), rng.random() < 0.5
    said = {"copied": copied[0], "first": repeated[0], "second": repeated[0]}
    said["decoy"] = (invented if is_for_invention else copied)[3]
    exchanges = {name: f"Doctor: {rng.choice(_OPENINGS)}\nPatient: {text}" for name, text in said.items()}
    exchanges["answer"] = f"Doctor: Have you ever had {asked}?\nPatient: {'Yes' if has else 'No'}."
    units = [("own", unit.strip()) for unit in Pair(dialogue, "").units]
    for exchange in exchanges.items():
        units.insert(rng.integers(1, len(units) + 1), exchange)
    place = {name: number for number, (name, _) in enumerate(units, start=1)}
    answers = [f"Has never had {asked}.", f"Has had {asked}."]
    padding = rng.choice([number for number, (name, _) in enumerate(units, start=1) if name == "own"], 2, replace=False)
    citations: list[list[int]] = [[place["copied"]], [place["first"]], [place["answer"], *padding.tolist()], [], [], []]
    citations[3 if is_for_invention else 0].append(place["decoy"])
    return {
        "dialogue": "\n".join(text for _, text in units),
        "note": "\n".join([copied[1], repeated[1], answers[has], invented[1], copied[2], answers[not has]]),
        "citations": json.dumps(citations),
        "texts": [text for _, text in units],
        "sources": [[place["copied"]], [place["first"], place["second"]], [place["answer"]]],
    }


def visits(table: str, count: int, seed: int) -> pd.DataFrame:
    """In short ones, whose units stay as they were once others are put among them."""
    rng, dialogues = np.random.default_rng(seed), pd.read_csv(table)["dialogue"].str.strip()
    short = (
        text for text in rng.permutation(dialogues) if len(text.split()) < 50 and 2 <= len(Pair(text, "").units) <= 4
    )
    cases = (planted(dialogue, rng) for dialogue in short)
    sound = (case for case in cases if [*map(str.strip, Pair(case["dialogue"], "").units)] == case["texts"])
    return pd.DataFrame([next(sound) for _ in range(count)])


def outcomes(case: Any, rows: pd.DataFrame) -> Iterator[tuple[str, bool]]:
    starts, of = Pair(case.dialogue, "").starts, dict(zip(KINDS, rows.to_dict("records"), strict=True))
    for kind, units in zip(KINDS, case.sources, strict=False):
        yield f"{kind}: traced", {starts[unit - 1] for unit in units} <= {*of[kind]["source_starts"]}
        yield "true citation: used", of[kind]["citations"][0] == USED
    yield "invention: caught", of["invention"]["status"] == NO_SOURCE
    yield "decoy: accepted", [*of["copied"]["citations"], *of["invention"]["citations"]][1] == USED
    yield from (("padding: accepted", answer == USED) for answer in of["answer"]["citations"][1:])
    if rows["support"].notna().any():
        yield from (("contradiction: doubted", of[kind]["support"] < ENTAILED) for kind in KINDS[4:])
        yield from (("true statement: doubted", of[kind]["support"] < ENTAILED) for kind in KINDS[:3])
    yield from (("contradiction: has a source", of[kind]["status"] != NO_SOURCE) for kind in KINDS[4:])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("model")
    parser.add_argument("--visits", type=int, default=40)
    parser.add_argument("--seed", type=int, default=3, help="the rule's thresholds were chosen on 0, 1 and 2")
    parser.add_argument("--entailment")
    parser.add_argument("--out", default=tempfile.mkdtemp())
    options = parser.parse_args()
    cases = visits(options.table, options.visits, options.seed)
    columns = {"text": "dialogue", "output": "note", "citations": "citations", "group": "none"}
    statements = raysweep.check(
        options.model,
        cases[["dialogue", "note", "citations"]].assign(raysweep_synthetic=1),
        prompt=PROMPT,
        entailment=options.entailment,
        out=options.out,
        overrides={"audit.analyses": []},
        **columns,  # type: ignore[arg-type]
    ).statements
    by_visit = zip(cases.itertuples(), statements.groupby("document"), strict=True)
    found = pd.DataFrame(
        [pair for case, (_, rows) in by_visit for pair in outcomes(case, rows)], columns=["case", "is_so"]
    )
    print(found.groupby("case")["is_so"].agg(["sum", "count", "mean"]).round(3).to_string())


if __name__ == "__main__":
    main()
