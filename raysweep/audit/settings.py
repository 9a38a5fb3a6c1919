"""Keys under `audit` in a space. These are the ones that several analyses share."""

from typing import Any


class Setting:
    def __init__(self, name: str, default: Any, kind: Any = None, or_word: str | None = None, **bounds: Any) -> None:
        """`kind` is its type, if not its default's. `bounds` are any of gt, ge, lt and le; `or_word` is valid too."""
        self.or_word = or_word
        self.name, self.default, self.kind, self.bounds = name, default, kind or type(default), bounds


SEED = Setting("seed", 0, ge=0, lt=2**32)
EPSILON = Setting("epsilon", 0.01, gt=0, lt=1)
SAMPLE = Setting("sample", 200, ge=2)
SAMPLE_SETTINGS = SAMPLE, Setting("sample_labels", 3, gt=0, or_word="all"), SEED
