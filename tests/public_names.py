"""What a user's program may rely on, read from the code. `python -m tests.public_names` prints it."""

import inspect
from dataclasses import fields, is_dataclass
from typing import get_args, get_origin

from typer.main import get_command

import raysweep.audit
import raysweep.temporal
from raysweep.__main__ import build_app
from raysweep.families import FAMILIES
from raysweep.jobs import TABLES
from raysweep.models.pooled import ATTENTION
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.space.base import Section
from raysweep.space.load import built_in
from raysweep.space.models import OwnModel, model_keys
from raysweep.space.schema import Audit, Space
from raysweep.temporal import CELLS


def space_keys(annotation=Space, above=()):
    """Dotted, with * for a name that the user chooses."""
    if annotation is OwnModel:
        declared = (
            keys for form in {family.form for family in FAMILIES.values()} for keys in model_keys(form).values()
        )
        return set().union(*(space_keys(keys, above) for keys in declared))
    if isinstance(annotation, type) and issubclass(annotation, Section):
        found = {".".join([*above, name]) for name in annotation.model_fields}
        return found.union(
            *(space_keys(own.annotation, (*above, name)) for name, own in annotation.model_fields.items())
        )
    above = (*above, "*") if get_origin(annotation) is dict else above
    return set().union(*(space_keys(inner, above) for inner in get_args(annotation)))


def flags():
    commands = get_command(build_app()).commands
    return {
        name: [flag for parameter in command.params for flag in parameter.opts] for name, command in commands.items()
    }


def _python_names():
    for module in (raysweep, raysweep.audit, raysweep.temporal):
        for name in module.__all__:
            value, name = getattr(module, name), f"{module.__name__}.{name}"
            if isinstance(value, type) and issubclass(value, Exception):
                yield name
            elif is_dataclass(value):
                yield from (f"{name}.{field.name}" for field in fields(value))
            elif isinstance(value, type):
                yield from (f"{name}.{method}" for method in vars(value) if method[0] != "_")
            else:
                for place, parameter in enumerate(inspect.signature(value).parameters.values()):
                    where = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else place
                    yield f"{name}({where}: {parameter.replace(annotation=parameter.empty)})"


def public_names():
    choices = {"encoder": ENCODERS, "attention": ATTENTION, "cell": CELLS, "analysis": Audit().analyses}
    choices |= {"space": built_in("spaces"), "prior": built_in("priors")}
    return sorted(
        [
            *(f"python {name}" for name in _python_names()),
            *(f"flag {command} {flag}" for command, own in flags().items() for flag in own),
            *(f"key {key}" for key in space_keys()),
            *(f"choice {kind} {name}" for kind, names in choices.items() for name in names),
            *(f"column {table}.{field.name} {field.type}" for table, schema in TABLES.items() for field in schema),
        ]
    )


if __name__ == "__main__":
    print(*public_names(), sep="\n")
