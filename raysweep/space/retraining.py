"""The sections that ask for tests by training again: `shortcuts` and `retrain`."""

from abc import abstractmethod
from typing import Annotated

from pydantic import Field, PositiveInt

from raysweep.arrays.planting import RULES
from raysweep.audit.methods import METHODS
from raysweep.models.capabilities import Capability
from raysweep.models.hourly import SERIES_ATTENTION
from raysweep.models.pooled import ATTENTION
from raysweep.space.base import Section, Some, one_of

_OF_USERS_MODELS = Capability.SELF_ATTENTION | Capability.PROPAGATE_RELEVANCE | Capability.FEW_UNITS | Capability.CITE
_METHODS = [name for name, method in METHODS.items() if not method.needs & _OF_USERS_MODELS]


class Retraining(Section):
    label: str | None = None
    encoders: Some[str] | None = None
    attention: Some[Annotated[str, one_of(list(dict.fromkeys([*ATTENTION, *SERIES_ATTENTION])))]] | None = None

    @property
    @abstractmethod
    def trials_a_model(self) -> int: ...

    def covers(self, encoder: str, attention: str) -> bool:
        named = self.encoders is None or encoder.lower() in map(str.lower, self.encoders)
        return named and (self.attention is None or attention in self.attention)


class Shortcuts(Retraining):
    kinds: Some[Annotated[str, one_of(RULES)]] = list(RULES)
    share: Annotated[float, Field(gt=0, le=1)] = 0.5
    gap: PositiveInt = 5

    @property
    def trials_a_model(self) -> int:
        return len(self.kinds)


class Retrain(Retraining):
    methods: Some[Annotated[str, one_of(_METHODS)]] = ["attention", "contribution", "coefficient", "gradient", "random"]
    steps: Annotated[int, Field(ge=2, le=100)] = 10

    @property
    def trials_a_model(self) -> int:
        return 1 + (self.steps - 1) * (1 + len(self.methods))
