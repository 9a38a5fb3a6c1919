"""The import path of version 1.0."""

from raysweep.models.custom.protocol import AttentionModel, ModelError

__all__ = ["AttentionModel", "ModelError"]
