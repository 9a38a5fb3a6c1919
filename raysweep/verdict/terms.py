"""The questions and their possible answers."""

from raysweep.findings import Finding

YES, NO, UNDECIDED, NOT_ASKED = "yes", "no", "undecided", "not asked"
AT_MARGIN, TOO_FEW, MIXED = "at the margin", "too few patients", "mixed"
CLASSES = ("negative", "positive")
"""The predicted ones."""
CONTROL, OVERLAP = "random", "overlap"

MARGINS = {"helps": 0.01, "matters": 0.05, "stable": 0.5, "faithful": 0.5, "unique": 0.5, "plausible": 0.5}
"""Each question's default margin. These are raysweep's conventions, not the field's."""

# The codes of the findings on which something else turns.
AT_CHANCE, REVERSED, FEW_PATIENTS = "at_chance", "labels_reversed", "few_patients"
COVERS_SOME, COVERS_UNDER_HALF, UNASKED = "covers_some", "covers_under_half", "not_asked"
OPEN, UNSIGNED, SWAMPED = "open", "no_sign", "swamped_by_noise"
FAILS_HERE, ATTENTION_FAILS_HERE = "fails_in_subgroup", "attention_fails_in_subgroup"
MAY_BE_REVERSED = Finding(
    REVERSED, "That is well under 0.5, so the labels may be reversed: check which class the model calls 1."
)
COVERAGE = {
    COVERS_SOME: "only some of the judged notes, and they may be unlike the rest.",
    COVERS_UNDER_HALF: "under half of the judged notes, and they may be unlike the rest.",
}
LEARNT = 0.95
"""The least accuracy, on planted test documents, of a model that has learnt the rule."""
FIRST_LOOK, LAST_LOOK = 20, 320
"""Patients in a predicted class: the fewest for an answer on a share, and by default the most."""
LEAST_PATIENTS = 30
"""For any other answer, whose interval is a bootstrap's."""

RULE = 3
"""Raise this when a change alters any answer or recommendation."""
EARLIER_RULE = "earlier rule"
NOTHING = "show nothing"
