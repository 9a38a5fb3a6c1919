"""The sections of a space that ask for more training: a `search`, `shortcuts` and `retrain`."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt, TypeAdapter, ValidationError, model_validator

from raysweep._util.wording import suggestion
from raysweep.arrays.planting import RULES
from raysweep.audit.methods import METHODS
from raysweep.models.capabilities import Capability
from raysweep.models.hourly import SERIES_ATTENTION
from raysweep.models.pooled import ATTENTION
from raysweep.space.base import Named, Section, Seed, Some, UnevenList, one_of

_OF_USERS_MODELS = Capability.SELF_ATTENTION | Capability.PROPAGATE_RELEVANCE | Capability.FEW_UNITS | Capability.CITE
_OF_USERS_MODELS |= Capability.WRITE
_METHODS = [name for name, method in METHODS.items() if not method.needs & _OF_USERS_MODELS]


class _Range(Section):
    low: float
    high: float
    log: bool | None = None

    @model_validator(mode="after")
    def _is_a_range(self) -> "_Range":
        if self.low >= self.high:
            raise ValueError("`low` must be under `high`")
        if self.log and self.low <= 0:
            raise ValueError("a log scale needs `low` above 0")
        return self


def _range_or_choices(given: Any) -> Any:
    if isinstance(given, UnevenList):
        raise given.refusal()
    return _Range.model_validate(given) if isinstance(given, dict) else TypeAdapter(Some[float]).validate_python(given)


class Search(Section):
    trials: Annotated[int, Field(ge=2, le=10_000)] = 20
    ranges: Named[Annotated[_Range | list[float], BeforeValidator(_range_or_choices)]]
    parallel: PositiveInt = 4
    seed: Seed = 0

    def distributions(self, kinds: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Each range as `choices`, or as `low`, `high` and `log`, in the type that `kinds` gives its key."""
        by_key: dict[str, dict[str, Any]] = {}
        for key, values in self.ranges.items():
            if key not in kinds:
                raise ValueError(f"'{key}' cannot be searched.{suggestion(key, kinds)} These can: {', '.join(kinds)}.")
            typed = TypeAdapter(kinds[key]).validate_python
            try:
                if isinstance(values, _Range):
                    log = values.low > 0 if values.log is None else values.log
                    by_key[key] = {"low": typed(values.low), "high": typed(values.high), "log": log}
                else:
                    by_key[key] = {"choices": [typed(value) for value in values]}
            except ValidationError as error:
                cause = error.errors()[0]["msg"].replace("Input should be", "expected")
                raise ValueError(f"in the range of '{key}', {cause}") from None
        return by_key


class HalvingSearch(Search):
    """A search on one score, by which weak trials can be stopped."""

    grace_epochs: PositiveInt = 1
    reduction: Annotated[int, Field(ge=2)] = 3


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
