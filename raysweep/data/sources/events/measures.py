"""Units of measurement, whose letter case can matter: mU is a billionth of MU, and G/L counts cells."""

import re
from unicodedata import normalize

# In any letter case, these mean one thing in a clinical record.
_PLAIN = """l dl ml ul fl mg ug mcg ng pg kg lb lbs oz mol mmol umol nmol pmol meq mosm iu uiu unit units mmhg cmh kpa
bpm sec min hr hour day cm insp ratio""".split()  # noqa: SIM905
_SPELT = {
    "l": "L",
    "dl": "dL",
    "ml": "mL",
    "ul": "uL",
    "fl": "fL",
    "meq": "mEq",
    "iu": "IU",
    "mmhg": "mmHg",
    "kpa": "kPa",
}
_SPELLINGS = {name: _SPELT.get(name, name) for name in _PLAIN}


def unit_spelt_alike(unit: str) -> str:
    """One spelling for all that can only be the same unit."""
    unit = re.sub(r"\s", "", normalize("NFKC", unit)).replace("\N{GREEK SMALL LETTER MU}", "u")
    unit = re.sub("[A-Za-z]+", lambda part: _SPELLINGS.get(part[0].lower(), part[0]), unit)
    return {"G/dL": "g/dL", "u/L": "U/L"}.get(unit, unit)
