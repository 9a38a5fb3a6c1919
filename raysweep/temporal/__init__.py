"""Paper B's explainable embeddings of hourly data. Nothing here needs Ray or spaCy."""

from typing import TYPE_CHECKING

from raysweep._util.lazy import on_first_use

if TYPE_CHECKING:
    from raysweep.temporal.black_box import Explainability, explainability

__all__ = ["Explainability", "explainability"]
__getattr__ = on_first_use(__name__, Explainability=".black_box", explainability=".black_box")

CELLS = {"minimal": "MinimalRNN", "gru": "GRU", "lstm": "LSTM"}
"""The classes in `autoencoder.py`, by their names in a space."""
