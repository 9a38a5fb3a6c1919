"""The encoders, by their names in a space."""

from raysweep.notes.encoders.base import Encoder
from raysweep.notes.encoders.bilstm import BiLSTM
from raysweep.notes.encoders.cnn import CNN
from raysweep.notes.encoders.projection import Projection

ENCODERS: dict[str, type[Encoder]] = {"bilstm": BiLSTM, "cnn": CNN, "projection": Projection}
