"""`python -m tests.columns_page` writes docs/columns.md, from the tables' schemas and the meanings in columns.yaml."""

from pathlib import Path

import pyarrow as pa
import yaml

from raysweep.audit.methods import METHODS
from raysweep.jobs import TABLES

MEANINGS, PAGE = Path(__file__).with_name("columns.yaml"), Path(__file__).parents[1] / "docs/columns.md"


def read_meanings():
    return yaml.safe_load(MEANINGS.read_text())


def _type_name(kind):
    return f"list of {_type_name(kind.value_type)}" if pa.types.is_list(kind) else str(kind)


def _meaning(table, column, meanings):
    """With the section and the key where it stands."""
    method, _, measure = column.partition("_")
    places = [(table, column), ("shared", column)]
    if method in METHODS:
        places.append(("shared", f"METHOD_{measure}"))
    for place, key in places:
        written = meanings["shared"] if place == "shared" else meanings["tables"][place].get("columns", {})
        if key in written:
            return (place, key), written[key].replace("METHOD", f"`{method}`")
    raise ValueError(f"{table}.{column} has no meaning in {MEANINGS.name}")


def page(meanings=None):
    meanings = meanings or read_meanings()
    tables = meanings["tables"]
    if differing := tables.keys() ^ TABLES.keys():
        raise ValueError(f"{MEANINGS.name} and the schemas differ in the table {min(differing)}")
    unused = {(table, key) for table, about in tables.items() for key in about.get("columns", ())}
    unused |= {("shared", key) for key in meanings["shared"]}
    lines = [meanings["introduction"].strip()]
    for table, about in tables.items():
        lines += ["", f"## `{table}`", "", about["row"]]
        inherited = TABLES[about["like"]].names if "like" in about else []
        if inherited:
            lacking = ", ".join(f"`{name}`" for name in inherited if name not in TABLES[table].names)
            exceptions = f", except for {lacking}" if lacking else ""
            lines += ["", f"It has the columns of [`{about['like']}`](#{about['like']}){exceptions}. It adds these:"]
        lines += ["", "| Column | Type | Meaning |", "|---|---|---|"]
        for field in TABLES[table]:
            if field.name not in inherited:
                place, meaning = _meaning(table, field.name, meanings)
                unused.discard(place)
                lines.append(f"| `{field.name}` | {_type_name(field.type)} | {meaning} |")
    if unused:
        raise ValueError(f"{'.'.join(min(unused))} in {MEANINGS.name} is no column")
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PAGE.write_text(page())
