"""The hourly variables, and the event items that they are read from."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, RootModel, model_validator

from raysweep.space.base import Section, Several
from raysweep.space.load import validated
from raysweep.space.yaml_file import built_in, read_yaml


class Variable(Section):
    chart: Several[int] = []
    lab: Several[int] = []
    output: Several[int] = []
    """Outputs are summed within an hour, and an hour with none is 0. The others are averaged."""
    subtract: Several[int] = []
    convert: Literal["celsius", "fraction"] | None = None
    min: float | None = None
    max: float | None = None
    below: float | None = None
    typical: float | None = None

    @model_validator(mode="after")
    def _summed_or_averaged(self) -> "Variable":
        if bool(self.chart or self.lab) == bool(self.output or self.subtract):
            raise ValueError("give item ids under `chart` and `lab`, or else under `output`")
        return self


class _VariableFile(RootModel):
    root: Annotated[dict[str, Variable], Field(min_length=1)]


def read_variables(path: Path | None = None) -> dict[str, Variable]:
    path = path or built_in("variables")["mimic"]
    return validated(_VariableFile, read_yaml(path), str(path)).root
