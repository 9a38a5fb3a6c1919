"""Names as people type them, and times as they read them."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from unicodedata import normalize


def plain_name(name: str) -> str:
    """A name without its letter case, its spaces for underscores, or the way in which its accents are encoded."""
    return "_".join(normalize("NFKC", name).casefold().replace("_", " ").split())


def words_in(name: str) -> list[str]:
    """In lower case, from a column's name such as PatientKey or time_in_days."""
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def first_few(names: Sequence[str], most: int, rest: str = ", …") -> str:
    return ", ".join(names[:most]) + (rest if len(names) > most else "")


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest of `known`, with a leading space, or nothing if none is near."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(wrong.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def in_words(seconds: float) -> str:
    if (minutes := round(seconds / 60)) >= 120:
        return f"about {seconds / 3600:.1f} hours"
    return "under a minute" if seconds < 60 else f"about {minutes} minute{'s' if minutes > 1 else ''}"


def marked(task: str, synthetic: bool) -> str:
    """A task's name for the terminal, where no synthetic result may pass for a real one."""
    return f"{task} (SYNTHETIC)" if synthetic else task


def not_a_formula(cell: object) -> object:
    """For a spreadsheet."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
