"""Errors that a user can put right, and a helper for wording them."""


class InputError(Exception):
    """Bad input. The message names the file, the place and the cause, and never quotes a patient's data."""


class UnsupportedTask(InputError):
    """Well-formed data that cannot support a task, such as a split with no positives."""


class StorageError(Exception):
    """The results folder could not be read or written."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Diverged(Exception):
    """Training reached NaN or infinity."""
