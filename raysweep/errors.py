"""Errors that a user can put right, and helpers for wording them."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad input. The message names the file, the place and the cause, and never quotes a patient's data."""


class UnsupportedTask(InputError):
    """Well-formed data that cannot support a task, such as a split with no positives."""


class StorageError(Exception):
    """The results folder could not be read or written."""


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest of `known`, with a leading space, or nothing if none is near."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(wrong.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
