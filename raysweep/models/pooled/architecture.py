"""What decides the shapes of a classifier's weights, and its link."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Architecture:
    encoder: str
    attention: str
    vocabulary_size: int
    labels: int
    exclusive: bool = False
    embedding_size: int = 300
    hidden_size: int = 256
    attention_size: int = 128
