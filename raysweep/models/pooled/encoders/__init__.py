"""The encoders, by their names in a space."""

from raysweep.models.pooled.encoders.base import Encoder
from raysweep.models.pooled.encoders.bilstm import BiLSTM
from raysweep.models.pooled.encoders.cnn import CNN
from raysweep.models.pooled.encoders.projection import Projection

ENCODERS: dict[str, type[Encoder]] = {"bilstm": BiLSTM, "cnn": CNN, "projection": Projection}
