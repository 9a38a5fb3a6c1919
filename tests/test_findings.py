"""A finding hides its own numbers, whatever its words."""

import ast
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import raysweep
from raysweep.findings import Audience, Finding, Place, Private
from tests.helpers import some

NOT_OF_PATIENTS = {"more label", "variable"}
MIXED = Finding(
    "cut",
    "{few:admission} of {all:note}{place}, at most {limit}, scored {auc:.2f}: {error}",
    few=np.int64(3),
    all=1204,
    place=Place(", first at line 7"),
    limit="10",
    auc=0.671,
    error=Private("8 rows"),
)


@pytest.mark.parametrize(
    ("audience", "words"),
    [
        (Audience.OWNER, "3 admissions of 1,204 notes, first at line 7, at most 10, scored 0.67: 8 rows"),
        (Audience.REPORT, "3 admissions of 1,204 notes, at most 10, scored 0.67: 8 rows"),
        (Audience.AGGREGATE, "under 11 admissions of about 1,200 notes, at most 10, scored [hidden]: [hidden]"),
    ],
)
def test_it_is_redacted_before_it_is_worded_wherever_it_has_been(audience, words):
    stored = Finding.from_json(json.loads(json.dumps(MIXED.as_json())))
    for finding in (MIXED, stored, pickle.loads(pickle.dumps(MIXED)), Finding.joined([None, MIXED])):
        assert (finding.told(audience), finding.codes) == (words, ["cut"])
    assert MIXED.about("ward {0}").told(audience) == f"ward {{0}}: {words}"


def test_no_two_small_counts_can_be_told_apart():
    told = [Finding("", "{n:row}", n=n).told(Audience.AGGREGATE) for n in range(25)]
    assert told == ["0 rows"] + ["under 11 rows"] * 10 + ["about 20 rows"] * 14


def test_no_finding_has_a_count_worded_into_it_or_a_value_missing():
    """An f-string or `counted` would carry a number past the redaction."""
    trees = {path: ast.parse(path.read_text()) for path in Path(raysweep.__file__).parent.rglob("*.py")}
    made = [
        (path.name, call)
        for path, tree in trees.items()
        for call in ast.walk(tree)
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "Finding" and path.name != "findings.py"
    ]
    for name, call in some(made):
        where, template = f"{name}:{call.lineno}", call.args[1]
        assert not isinstance(template, ast.JoinedStr), where
        nouns = {
            getattr(inner.args[1], "value", "variable")
            for inner in ast.walk(call)
            if getattr(getattr(inner, "func", 0), "id", 0) == "counted"
        }
        assert nouns <= NOT_OF_PATIENTS, where
        if isinstance(template, ast.Constant) and all(given.arg for given in call.keywords):
            fields = set(re.findall(r"\{(\w+)", template.value))
            assert fields == {given.arg for given in call.keywords}, where
