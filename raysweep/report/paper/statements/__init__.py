"""The sentences of the methods, from the trials that finished and the analyses that they have.

Each file gives (topic, sentence) pairs. The topics are those of `tripod.py`, and a reference stands in as its mark.
"""

from collections.abc import Iterable

from raysweep.errors import listed


def either(values: Iterable[float]) -> str:
    return listed([f"{value:,g}" for value in sorted(set(values))], "or")
