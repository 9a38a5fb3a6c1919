import pytest

from analysis.constructed_models import EXPECTED, QUESTIONS, verdict
from tests.helpers import some


@pytest.mark.parametrize("kind", EXPECTED)
def test_each_constructed_model_gets_its_known_answers(kind):
    wanted = {question: answer for question, answer in zip(QUESTIONS, EXPECTED[kind], strict=True) if answer}
    found = verdict(kind, data_seed=0)
    assert {question: found[question] for question in some(wanted)} == wanted
