"""What can be seen of a function without calling it, so that a changed one is not given an earlier one's scores."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

_DEPTH = 3


def reached(function: Any) -> dict[str, tuple[str, str]]:
    """Its code and each value that the code reaches, by how it is reached: without whole numbers, and with them."""
    found = _walk("", getattr(function, "predict_proba", function), _DEPTH)
    return {path: (repr([*_constants(value, ())]), repr([*_constants(value, (int,))])) for path, value in found}


def settled(function: Any, before: dict[str, tuple[str, str]], given: str) -> str:
    """A hash of what its calls since `before` have left alone. The rest is a count, a log or a cache.

    So is whatever holds a text that it was `given`. Whole numbers outside the code are mostly counts and switches.
    """
    kept = {path: own[0] for path, own in reached(function).items() if before.get(path) == own and given not in own[0]}
    return hashlib.sha256(repr(kept).encode()).hexdigest()


def _walk(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    inner: dict[str, Any] = {}
    if isinstance(value, partial):
        inner = {"function": value.func, "arguments": (*value.args, *value.keywords.items())}
        yield f"{path} numbers", repr([one for one in (*value.args, *value.keywords.values()) if isinstance(one, int)])
    elif isinstance(code := getattr(value, "__code__", None), CodeType):
        yield path, code
        inner = {name: value.__globals__.get(name) for name in _names(code)} | {"defaults": value.__defaults__}
        inner |= getattr(getattr(value, "__self__", None), "__dict__", {})
        for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is not yet assigned
                inner[name] = cell.cell_contents
    elif not path and callable(value):
        inner = {"call": value.__call__}
    else:
        yield path, value
    for name, one in inner.items() if depth else ():
        yield from _walk(f"{path}.{name}", one, depth - 1)


def _constants(value: Any, also: tuple[type, ...], depth: int = _DEPTH) -> Iterator[Any]:
    if isinstance(value, (str, float, re.Pattern, *also)):
        yield getattr(value, "pattern", value)
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_names, [one for one in value.co_consts if isinstance(one, int)])
        yield from (part for one in value.co_consts for part in _constants(one, also))
    elif isinstance(value, tuple | list | set | frozenset | dict) and depth:
        items = (
            repr(list(_constants(item, also, depth - 1)))
            for item in (value.items() if isinstance(value, dict) else value)
        )
        yield from sorted(items) if isinstance(value, set | frozenset) else items


def _names(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)),
    ]
