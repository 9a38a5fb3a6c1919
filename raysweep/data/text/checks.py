"""What is wrong with a cohort, or could mislead a paper on it, and can be seen before anything is trained."""

from collections.abc import Collection

from raysweep._util.scores import has_both_classes
from raysweep.data.examples import Examples
from raysweep.errors import UnsupportedTask, counted
from raysweep.units.corpus import SPLITS

_FEW = 30


def check_classes(cohort: Examples, least_positives: int = 1, splits: Collection[str] = SPLITS) -> list[str]:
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
            warnings.append(f"Scores on the {split} split leave out {', '.join(one_class)}: one class only.")
    return warnings


def few_positives(cohort: Examples, splits: Collection[str] = SPLITS) -> list[str]:
    """Or few negatives, where those are the rarer."""
    warnings = []
    for split, name in (("train", "training"), ("test", "test")):
        labels = cohort.labels.iloc[cohort.rows(split)]
        rarer = labels.sum().clip(upper=len(labels) - labels.sum())
        if split not in splits or not (few := (rarer < _FEW).sum()):
            continue
        if len(rarer) > 1:
            warnings.append(f"Of the {len(rarer)} labels, {few} have under {_FEW} {name} examples of one class.")
        else:
            kind = "positive" if rarer.equals(labels.sum()) else "negative"
            risk = "its scores are uncertain" if split == "test" else "a model has little to learn from"
            warnings.append(f"The {name} set has only {counted(rarer.iloc[0], f'{kind} example')}, so {risk}.")
    return warnings
