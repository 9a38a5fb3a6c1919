"""Paper B's explainable embeddings of hourly data. Nothing here needs Ray or spaCy."""

from raysweep.temporal.black_box import Explainability, explainability

__all__ = ["Explainability", "explainability"]
