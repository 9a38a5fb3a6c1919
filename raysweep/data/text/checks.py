"""What is wrong with a cohort's classes or its notes, or could mislead a paper on it."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import sparse

from raysweep._util.arrays import has_both_classes
from raysweep.arrays.corpus import SPLITS, UNKNOWN, Corpus
from raysweep.data.examples import Examples
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.markup import HTML, RTF
from raysweep.errors import InputError, UnsupportedTask, counted
from raysweep.findings import Finding, Place

_FEW = 30
_CHARACTERS_READ = 20_000
# Han and kana; then Thai, Lao, Tibetan, Burmese and Khmer. Each has the most that its words average, in characters.
_UNSPACED = {"[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]": 3.5, "[\u0e00-\u109f\u1780-\u17ff]": 7}
_LEAST_SHARE = 0.15
_STRIP = "`strip_markup: true` makes it plain text, if the model is given that in use"
_FAULTS = {
    RTF: ("RTF", _STRIP),
    HTML: ("HTML or XML", _STRIP),
    r"""^b'.*'$|^b".*"$|^\[["'].*["']\]$""": ("Python's spelling of bytes or of a list", "Export the text itself"),
    r"^[^\n]*(?:[^\s\\]\\n[^\n]*){2}$|_x000D_|\\\.br\\": (
        "an escape in place of line breaks",
        "Export it with real ones",
    ),
    "Ã[\u0080-\u00bf]|â€": ("wrongly decoded text, such as Ã©,", "Check `encoding`, or export it again"),
    r"^[A-Za-z0-9+/]{200,}={0,2}$": ("Base64", "Decode it first"),
}
_LEAST_AUC, _LEAST_OF_A_CLASS = 0.95, 10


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


def check_legible(cohort: Cohort, *, reads_words: bool) -> list[Finding]:
    """Warnings. `reads_words` is whether a network is to be trained on raysweep's words, and not on its own pieces."""
    starts = {key: text[:_CHARACTERS_READ] for key, text in cohort.read_texts(set(cohort.notes["key"]))}
    texts = cohort.notes["key"].map(starts).astype("str")

    def among(faulty: pd.Series) -> Finding:
        place = f", first at {cohort.places[cohort.notes['example'][faulty.idxmax()]]}" if cohort.places else ""
        return Finding("", "{some} of {notes:note}{place}", some=faulty.sum(), notes=len(faulty), place=Place(place))

    warnings = [
        Finding(
            "illegible",
            "There is {fault} in {notes}, which would be read as words or joined to them. {way}.",
            fault=fault,
            notes=among(faulty),
            way=way,
        )
        for pattern, (fault, way) in _FAULTS.items()
        if (faulty := texts.str.contains(pattern)).any()
    ]
    unsplit = pd.Series(False, texts.index)
    for script, longest in _UNSPACED.items():
        letters, words = texts.str.count(script), texts.str.count(f"{script}[^ \t\n\u3000]*")
        unsplit |= (letters > _LEAST_SHARE * texts.str.len()) & (letters > longest * words)
    if unsplit.any():
        cause = Finding(
            "unspaced_script",
            "A script with no spaces between words, such as Chinese, Japanese or Thai, is in {notes}, so whole "
            "sentences would count as single words. Put spaces between the words with a segmenter, such as jieba.",
            notes=among(unsplit),
        )
        if reads_words and unsplit.mean() > 0.5:
            raise InputError(f"{cohort.origin}: {cause}")
        warnings.append(cause)
    return warnings


def leaking_words(corpus: Corpus, rows: np.ndarray) -> list[tuple[int, int, float]]:
    """For each label that has one: the label, its best word, and that word's ROC AUC on the documents in `rows`."""
    present = sparse.csr_array(corpus.presence(rows, np.arange(corpus.vocabulary_size) > UNKNOWN))
    overall, leaks = present.sum(axis=0), []
    for label, truth in enumerate(corpus.labels[rows].T):
        positives = int(truth.sum())
        if min(positives, len(rows) - positives) >= _LEAST_OF_A_CLASS:
            among = present[np.flatnonzero(truth)].sum(axis=0)
            auc = (1 + np.abs(among / positives - (overall - among) / (len(rows) - positives))) / 2
            if auc.max() >= _LEAST_AUC:
                leaks.append((label, int(auc.argmax()), float(auc.max())))
    return leaks
