"""The encoders, by their names in a space. Reading this table imports no torch."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class EncoderKind:
    path: str
    """MODULE:CLASS, in this package."""
    title: str
    local: bool = False
    """Whether its class has a `reach`."""
    seconds_per_token: tuple[float, float] = (40e-6, 12e-6)
    """On one thread of a server's CPU: a training pass, and one label's gradient pass."""

    def load(self) -> Any:
        return resolve_name(f"{__name__}.{self.path}")


ENCODERS = {
    "bilstm": EncoderKind("bilstm:BiLSTM", "BiLSTM"),
    "cnn": EncoderKind("cnn:CNN", "CNN", local=True, seconds_per_token=(10e-6, 4e-6)),
    "projection": EncoderKind("projection:Projection", "Projection", local=True, seconds_per_token=(2e-6, 2e-6)),
}
