from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysweep.arrays.sentences import UNITS, joined


def parts(text, units="sentences"):
    return [text[start:end] for start, end in pairwise([*UNITS[units](text), len(text)])]


@pytest.mark.parametrize(
    "marked",
    [
        "Seen by Dr. Smith today. |Given 2.5 mg of morphine. |No fever!",
        "Dr. J. Smith grew E. coli, i.e. a UTI. |Hepatitis B. |Well.",
        "He takes 5 mg p.o. b.i.d. with food. |Stop at 10 mg. |Review.",
        "pt is stable. |no fever today. |temp 37.5. |bed no. 4 is free.",
        "MEDICATIONS:\n|1. Aspirin 81 mg daily\n|2. metformin 500 mg\n|- warfarin\n|ALLERGIES: none\n|Plan: home",
        "The patient was admitted with a three-day history of cough and\n"
        "fever, and was seen in the clinic on that day by Dr.\nJones.\n\n|he left",
        "The patient was admitted with a three-day history of cough and fever\n|-2 falls this month and no injury from "
        "either of them so far\n|•(left) hip pain on walking, which has been there for some years\n|3)anaemia",
        "Echo shows mild MR. |Stable VS. |Seen by Dra. García.",
        "Plan: 1. Stop fluids. |2. Go home.",
        'He said "it hurts." |(Pain 7/10.) |History of MS. |Ms. Lee agreed?',
        "  Leading space.\r\n|Windows lines\r\n\r\n|end  \n",
        "患者发热。|没有咳嗽。",
    ],
)
def test_clinical_text_is_divided_where_a_reader_would(marked):
    assert parts(marked.replace("|", "")) == marked.split("|")


def test_text_with_no_stops_is_still_divided():
    found = parts("no stop here " * 500)
    assert len(parts("x" * 700 + " no stop here" * 500)) > 10
    assert 150 < min(map(len, found[:-1])) <= max(map(len, found)) <= 600


@pytest.mark.parametrize("units", UNITS)
@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("aB1.:-)。 \n\r\u2028", min_size=1, max_size=30).filter(str.strip))
def test_units_join_to_the_very_text_and_never_fuse(units, text):
    found = parts(text, units)
    assert joined(found) == text
    assert all(part.strip() for part in found)
    assert "。" in text or joined(found[::-1]).split() == [word for part in found[::-1] for word in part.split()]
