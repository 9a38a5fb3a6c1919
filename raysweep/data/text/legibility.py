"""Notes that the tokeniser would not split into their words."""

import pandas as pd

from raysweep.data.text.cohort import Cohort
from raysweep.data.text.markup import HTML, RTF
from raysweep.errors import InputError
from raysweep.findings import Finding, Place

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
