"""A time-series task's prior: named groups of variables."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import RootModel

from raysweep._util.wording import plain_name, suggestion
from raysweep.data.tables.reader import read_table
from raysweep.errors import InputError
from raysweep.space.base import Named, Some
from raysweep.space.load import read_yaml, validated
from raysweep.store.schemas import EMBEDDING_KEYS


def read_prior(path: Path, variables: Sequence[str], encoding: str = "utf-8") -> dict[str, list[str]]:
    """Each group's variables, spelt as the data spells them."""
    known = {plain_name(name): name for name in variables}
    given = read_yaml(path) if path.suffix.lower() in (".yaml", ".yml", ".json", "") else _from_table(path, encoding)
    groups = {
        group: [part for name in names for part in ([name] if plain_name(name) in known else re.split(r"[,;] *", name))]
        for group, names in validated(RootModel[Named[Some[str]]], given, str(path)).root.items()
    }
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


def _from_table(path: Path, encoding: str) -> dict[str, list[str]]:
    """A group's name need stand only on its first row, as when cells are merged."""
    table = read_table(path, ["group", "variable"], encoding=encoding)
    groups, variables = (table.text(name).str.strip() for name in ("group", "variable"))
    groups = groups.mask(groups == "").ffill()
    table.refuse(groups.isna(), "group", "this cell is empty")
    table.refuse(variables == "", "variable", "this cell is empty")
    return variables.groupby(groups, sort=False).agg(list).to_dict()
