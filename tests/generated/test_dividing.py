"""A source's units, an output's statements, and what a citation names."""

import json
from itertools import pairwise
from random import Random

import pytest

from raysweep.data.text.citations import BadCitations, Citing
from raysweep.data.text.statements import statements_in
from raysweep.evidence.tracing import Pair

TALK = (
    "Doctor: Any fever?\nPatient: No.\nDoctor: Do you smoke?\nPatient: Yes, ten a day.\nDoctor: Drink?\nPatient: Never."
)
LONG = "She has had a cough for three days and no fever at home"
NOTE = "No fever. Smokes ten a day."


def units(source):
    return [unit.strip() for unit in Pair(source, "").units]


@pytest.mark.parametrize(
    "spelt",
    [
        TALK,
        TALK.replace("\n", "\r\n"),
        TALK.upper(),
        TALK.replace("Doctor:", "[doctor]").replace("Patient:", "[patient]"),
        TALK.replace("Doctor:", "00:01:12 Speaker 1:").replace("Patient:", "00:01:15 Speaker 2:"),
        TALK.replace("Doctor: ", "").replace("Patient: ", "").replace("\n", " "),
    ],
)
def test_a_question_stays_with_its_answer_however_the_turns_are_marked(spelt):
    found = [unit.lower() for unit in units(spelt)]
    assert [("fever" in one, "no." in one, "smoke" in one, "ten a day" in one) for one in found[:2]] == [
        (True, True, False, False),
        (False, False, True, True),
    ]
    assert len(found) == 3


def test_a_notes_headings_are_not_speakers():
    assert len(units("History: Fell at home. Hit her head.\nPlan: Scan today. Review after.")) == 4
    assert len(units("Patient: A Person\nProvider: Another\nHPI: Fell at home. Hit her head.")) == 4


def test_a_clinician_leads_even_where_only_the_patient_asks():
    talk = "Doctor: Fever.\nPatient: No.\nDoctor: Cough.\nPatient: Yes. Is it bad?\nDoctor: No."
    assert units(talk)[0] == "Doctor: Fever.\nPatient: No."


def test_a_long_speech_has_several_units():
    speech = " ".join(f"On day {day} the pain came back and kept me up all night." for day in range(30))
    assert max(map(len, units(f"Doctor: Why?\nPatient: {speech}\nDoctor: When?\nPatient: Now."))) < 400


@pytest.mark.parametrize(
    ("output", "wanted"),
    [
        ("No fever. Takes 2.5 mg b.i.d. of it.", ["No fever.", "Takes 2.5 mg b.i.d. of it."]),
        ("PLAN:\n1. Rest\n2) Fluids\n- Review\n• Scan", ["PLAN: Rest", "PLAN: Fluids", "PLAN: Review", "PLAN: Scan"]),
        ("Allergies:\nNone\n\nNeck\nIt is supple.", ["Allergies: None", "It is supple."]),
        (
            "# SOAP Note\n**Diabetes:**\nIt is controlled. Keep the dose.",
            ["Diabetes: It is controlled.", "Keep the dose."],
        ),
        (f"{LONG} [1]\n{LONG}\n{LONG}\nand so on\nmetformin", [LONG, LONG, f"{LONG} and so on", "metformin"]),
        ("Takes 5 mg. [1] 2 tabs at night. [2]", ["Takes 5 mg.", "2 tabs at night."]),
        (
            "> 5 drinks\n+ Murphy\nMI in [2019].\nK 5.9 [3-5]",
            ["> 5 drinks", "+ Murphy", "MI in [2019].", "K 5.9 [3-5]"],
        ),
        ("| Drug | Dose |\n|---|---|\n| a | 5 |", ["| a | 5 |"]),
        ("No fever. [1]\n\n**Sources:**\n[1] Doctor: Fever?", ["No fever."]),
        ('Here it is:\n```json\n{"a": "Plan", "sources": [3]}\n```\nAll is well.', ["a: Plan", "All is well."]),
        ("1. Chief complaint:\nCough\n2. **Plan**\nRest", ["Chief complaint: Cough", "Plan: Rest"]),
        ("## Allergies\nPENICILLIN\n\n**Diabetes:** none", ["Allergies: PENICILLIN", "Diabetes: none"]),
        ("No fever [1]. Smokes. [2, 3]", ["No fever.", "Smokes."]),
        ('{"smoker": true, "plan": {"drugs": ["a", "b"]}}', ["smoker: true", "plan drugs: a", "plan drugs: b"]),
        ('```json\n{"at_home": "Cough.\\nNo \\"fever\\"."}\n```', ["at home: Cough.", 'at home: No "fever".']),
        ("---\n\n...", []),
    ],
)
def test_sentences_items_and_fields_are_statements_and_headings_are_not(output, wanted):
    assert [statement.text for statement in statements_in(output)] == wanted


def test_any_text_is_divided_in_order_and_no_part_of_a_source_is_lost():
    rng = Random(0)
    pieces = [
        *'{}[]",:\\?.\n\r ',
        "Doctor:",
        "Patient:",
        "[3]",
        "- ",
        "1. ",
        "é",
        "🙂",
        "Plan",
        "fever",
        '"a": ',
        "\\u00e9",
    ]
    for _ in range(1500):
        text = "x" * rng.randrange(2) + "".join(rng.choices(pieces, k=rng.randint(1, 30))) + "y" * rng.randrange(2)
        for output in (text, json.dumps({"key": text, text: [text, 1.5]})):
            edges = [edge for statement in statements_in(output) for edge in statement[:2]]
            assert all(first <= second for first, second in pairwise([0, *edges, len(output)])), repr(output)
        assert "".join(Pair(text, "").units) == text


def citing(output=NOTE, **keys):
    pair = Pair(TALK, output)
    return Citing(TALK, pair.starts, output, pair.statements, **keys)


def named(citations):
    return [(citation.statement, citation.units) for citation in citations]


@pytest.mark.parametrize(
    ("cell", "keys"),
    [
        ("[[1], [2]]", {}),
        ('[1, "2"]', {}),
        ([[0], [1]], {"first": 0}),
        ([[2], [4]], {"by": "lines"}),
        ([[[8, 18]], [{"start": 63, "end": 77}]], {}),
        ([["ANY  fever"], ["Yes ten a day"]], {}),
        ([["Any fever? No."], ["Do you smoke? Yes"]], {}),
        ({"no fever": [1], "smokes ten a day": "do you smoke"}, {}),
        ([{"statement": [0, 5], "sources": 1}, {"statement": "Smokes", "sources": [2]}], {}),
    ],
)
def test_numbers_offsets_and_quotations_name_the_same_units(cell, keys):
    assert named(citing(**keys).given(cell)) == [(0, [0]), (1, [1])]


def test_a_marker_belongs_to_the_statement_that_it_is_in_or_follows():
    marked = citing("No fever [1]. Smokes. [2-3] Well.")
    assert named(marked.within_the_output()) == [(0, [0]), (1, [1]), (1, [2])]


@pytest.mark.parametrize(
    "output",
    [
        "[1] No fever. [2] Smokes.",
        "- [1] No fever\n- [2] Smokes",
        "No fever. [1]\nSmokes. [2]\n\nReferences:\n[1] Doctor: Any fever?\n[2] Doctor: Do you smoke?",
        '[{"a": "No fever", "sources": [1]}, {"a": "Smokes", "sources": [2], "doses": [3]}]',
    ],
)
def test_markers_may_lead_or_be_listed_again_or_be_a_field(output):
    assert named(citing(output).within_the_output()) == [(0, [0]), (1, [1])]


def test_a_statements_words_do_not_name_a_longer_one_that_holds_them():
    both = citing("No fever. Mother had no fever.")
    assert named(both.given({"No fever.": [1]})) == [(0, [0])]
    with pytest.raises(BadCitations, match="several places"):
        both.given({"fever": [1]})


def test_a_citation_of_what_is_not_in_the_source_names_nothing():
    assert named(citing(by="units").given([["a rash"], [9]])) == [(0, []), (1, [])]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("Zyxwv", "expected JSON"),
        ([[1]], "1 entries, and the output 2 statements"),
        ([[1], [9]], "cited_by"),
        ([[0], [1]], "cited_from"),
        ([[[5, 9999]], []], "not within"),
        ([[True], []], "must be a number"),
        ({"Zyxwv": [1]}, "not in the output"),
    ],
)
def test_citations_that_could_be_misread_are_refused_and_not_quoted(cell, cause):
    with pytest.raises(BadCitations, match=cause) as raised:
        citing().given(cell)
    assert "Zyxwv" not in str(raised.value)
