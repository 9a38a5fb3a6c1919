"""The encoders, by their names in a space. Reading this table imports no torch."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class EncoderKind:
    path: str
    """MODULE:CLASS, in this package."""
    title: str
    reach: int | None = None
    """As its class has it."""
    seconds_per_token: tuple[float, float] = (40e-6, 12e-6)
    """On one thread of a server's CPU: a training pass, and one label's gradient pass."""

    def load(self) -> Any:
        return resolve_name(f"{__name__}.{self.path}")


ENCODERS = {
    "bilstm": EncoderKind("bilstm:BiLSTM", "BiLSTM"),
    "cnn": EncoderKind("cnn:CNN", "CNN", reach=3, seconds_per_token=(10e-6, 4e-6)),
    "projection": EncoderKind("projection:Projection", "Projection", reach=0, seconds_per_token=(2e-6, 2e-6)),
}
