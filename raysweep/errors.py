"""Errors that a user can put right, and a helper for wording them."""

from typing import Self


class InputError(Exception):
    """Bad input. The message names the file, the place and the cause, and never quotes a patient's data."""

    others: tuple[str, ...] = ()
    """Further faults that were found with it, which a dry run lists."""

    @classmethod
    def of(cls, faults: list[str]) -> Self:
        error = cls(faults[0])
        error.others = tuple(faults[1:])
        return error

    @property
    def faults(self) -> tuple[str, ...]:
        return str(self), *self.others


class UnsupportedTask(InputError):
    """Well-formed data that cannot support a task, such as a split with no positives."""


class StorageError(Exception):
    """The results folder could not be read or written."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: list[str], joint: str = "and") -> str:
    return (
        items[0] if len(items) == 1 else f"{', '.join(items[:-1])}{',' if len(items) > 2 else ''} {joint} {items[-1]}"
    )


class Diverged(Exception):
    """Training reached NaN or infinity."""
