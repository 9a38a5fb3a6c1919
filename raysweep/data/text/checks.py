"""What is wrong with a cohort, or could mislead a paper on it, and can be seen before anything is trained."""

from collections.abc import Collection

from raysweep._util.scores import has_both_classes
from raysweep.arrays.corpus import SPLITS
from raysweep.data.examples import Examples
from raysweep.errors import UnsupportedTask, counted
from raysweep.findings import Finding

_FEW = 30


def check_classes(cohort: Examples, least_positives: int = 1, splits: Collection[str] = SPLITS) -> list[Finding]:
    """Refuse a cohort that cannot be trained or scored. Returns warnings about labels that the scores leave out."""
    warnings = []
    positives = cohort.labels.iloc[cohort.rows("train")].sum().max()
    if 0 < positives < least_positives:
        raise UnsupportedTask(
            f"{cohort.origin}: task '{cohort.task}' has {counted(positives, 'positive training example')}, "
            f"and its `min_positives` is {least_positives}."
        )
    for split in splits:
        labels = cohort.labels.iloc[cohort.rows(split)]
        if labels.empty:
            raise UnsupportedTask(f"{cohort.origin}: task '{cohort.task}' has no examples in its {split} split.")
        one_class = labels.columns[~has_both_classes(labels.to_numpy())]
        if len(one_class) == labels.shape[1] and len(splits) == 1:
            raise UnsupportedTask(
                f"{cohort.origin}: all {counted(len(labels), 'test example')} of task '{cohort.task}' are of one "
                "class. Judging a model needs both: add examples of another class."
            )
        if len(one_class) and (split == "train" or len(one_class) == labels.shape[1]):
            name = one_class[0]
            raise UnsupportedTask(
                f"{cohort.origin}: in the {split} split of task '{cohort.task}', '{name}' is {labels[name].iloc[0]} "
                f"in all {counted(len(labels), 'example')}. Every split needs both classes."
            )
        if len(one_class):
            left_out = "Scores on the {split} split leave out {labels}: one class only."
            warnings.append(Finding("one_class", left_out, split=split, labels=", ".join(one_class)))
    return warnings


def few_positives(cohort: Examples, splits: Collection[str] = SPLITS) -> list[Finding]:
    """Or few negatives, where those are the rarer."""
    warnings = []
    for split, name in (("train", "training"), ("test", "test")):
        labels = cohort.labels.iloc[cohort.rows(split)]
        rarer = labels.sum().clip(upper=len(labels) - labels.sum())
        if split not in splits or not (few := (rarer < _FEW).sum()):
            continue
        if len(rarer) > 1:
            rare = "Of the {labels} labels, {few} have under {least} {split} examples of one class."
            shown = {"labels": str(len(rarer)), "few": str(few), "least": str(_FEW)}
            warnings.append(Finding("rare_labels", rare, split=name, **shown))
        else:
            kind = "positive" if rarer.equals(labels.sum()) else "negative"
            risk = "its scores are uncertain" if split == "test" else "a model has little to learn from"
            rare = "The {split} set has only {count:{kind} example}, so {risk}."
            warnings.append(Finding("rare_class", rare, split=name, count=rarer.iloc[0], kind=kind, risk=risk))
    return warnings
