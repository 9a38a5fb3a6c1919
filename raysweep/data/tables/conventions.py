"""How a table wrote what can be read in two ways, such as 1.125 and 03/04/2020, for its model's later tables."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_CONVENTIONS: ContextVar[tuple[Mapping[str, str], dict[str, str]]] = ContextVar("conventions")


@contextmanager
def conventions(of_training: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Gives those that the tables read meanwhile show. One on which they disagree is empty."""
    token = _CONVENTIONS.set((of_training, shown := dict[str, str]()))
    try:
        yield shown
    finally:
        _CONVENTIONS.reset(token)


def in_training(name: str) -> str | None:
    return _CONVENTIONS.get(({}, {}))[0].get(name) or None


def record(name: str, convention: str) -> None:
    shown = _CONVENTIONS.get(({}, {}))[1]
    shown[name] = convention if shown.get(name, convention) == convention else ""
