"""Telling, by its name, a column that says who a patient is."""

import re

_WHO = "patient|subject|person|participant|member|individual|beneficiary|enrollee|client|resident"
_SHORT = "pat|pt|subj|bene|pers"
_WHICH = "id|ids|identifier|key|num|number|nbr|no|nr|code|hash|name|uid|uuid|guid|ref|sk"
_HOW = "x|y|anon[a-z]*|mask[a-z]*|hash[a-z]*|deid[a-z]*|enc[a-z]*|pseudo[a-z]*|orig[a-z]*|new|old|str|int"
_PATIENT = re.compile(
    rf"^(?:{_WHO})$|(?:{_WHO})[a-z ]*(?:{_WHICH}|source value)(?: ?(?:{_HOW}))?$"
    rf"|\b(?:{_SHORT}) ?(?:{_WHICH})\b|\b(?:{_WHICH}) ?(?:{_WHO})\b"
    r"|\b(?:mrn[a-z]*(?<!mrna)|empi|mpi|pid|ssn|usubjid|uniquepid|eid)\b"
    r"|\b(?:nhs|chi|hospital|medical record|chart) ?(?:number|num|no)\b"
    r"|^(?:record|study|anon|deid|pseudo|research) ?id$"
)


def names_patients(column: str) -> bool:
    """Such as patient_id, PatientDurableKey, SUBJID or MRN."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column).lower())
    return bool(_PATIENT.search(" ".join(words)))
