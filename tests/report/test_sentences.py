from types import SimpleNamespace

import pandas as pd

from raysweep.models.capabilities import Capability
from raysweep.report.sentences import summary
from raysweep.verdict.terms import RULE


def test_a_yes_holds_in_both_classes_and_a_no_in_at_least_one():
    model = SimpleNamespace(
        name="CNN",
        first=SimpleNamespace(is_judged=True, trains=False, capabilities=Capability.EXPOSE_ATTENTION),
        task=SimpleNamespace(labels=["a"]),
    )
    answers = {
        "helps": "no",
        "matters": "yes",
        "stable": "no",
        "faithful": "yes",
        "unique": "undecided",
        "plausible": "not asked",
    }
    rows = pd.DataFrame({"question": list(answers), "answer": list(answers.values()), "judged": "both", "reason": ""})
    assert summary(model, rows.assign(rule=RULE)) == (
        "In the model CNN, attention passed the test of faithfulness in both predicted classes: on average, the words "
        "that it ranks first do drive the output. It gains little or nothing over uniform attention; in both "
        "predicted classes it changes the output when shuffled; in at least one predicted class it differs between "
        "seeds. Undecided: unique; not asked: plausible."
    )
