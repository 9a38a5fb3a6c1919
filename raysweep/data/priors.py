"""Priors: named groups of variables, one for each dimension of an embedding."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, RootModel

from raysweep.data.table_file import plain_name
from raysweep.errors import InputError, suggestion
from raysweep.space.base import Some
from raysweep.space.load import validated
from raysweep.space.yaml_file import read_yaml
from raysweep.store.schemas import EMBEDDING_KEYS


class _PriorFile(RootModel):
    root: Annotated[dict[str, Some[str]], Field(min_length=1)]


def read_prior(path: Path, variables: Sequence[str]) -> dict[str, list[str]]:
    """Each group's variables, spelt as the data spells them."""
    known = {plain_name(name): name for name in variables}
    groups = validated(_PriorFile, read_yaml(path), str(path)).root
    for group, members in groups.items():
        if group in EMBEDDING_KEYS:
            raise InputError(
                f"{path}, at {group}: the embeddings have a column of this name already. Rename the group."
            )
        for name in members:
            if plain_name(name) not in known:
                hint = suggestion(name, variables) or f" The variables are {', '.join(variables)}."
                raise InputError(f"{path}, at {group}: the data has no variable '{name}'.{hint}")
    return {group: [known[plain_name(name)] for name in members] for group, members in groups.items()}
