"""The space that `check` stands for: one model, and one table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from raysweep._util.scratch import scratch_folder
from raysweep._util.spelling import suggestion
from raysweep.errors import InputError
from raysweep.results.frames import Results
from raysweep.space.base import plain_key
from raysweep.space.load import NO_SPACE, Paths, load_space, overridden
from raysweep.space.models import MODEL_KINDS
from raysweep.space.schema import Space
from raysweep.space.tasks import NotesTable
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import create_store
from raysweep.sweep.events import Progress
from raysweep.sweep.faults import all_at_once
from raysweep.sweep.run import Sweep, planned_sweep
from raysweep.trials.kinds import TABLES

TASK = "check"
_HEADER = "# Written by `raysweep check`, which replaces it. `raysweep tune --space` runs it, on a cluster too.\n"
_IN_MEMORY = "# The black box was given in memory: make `function` a MODULE:NAME that can be imported.\n"
KEPT_MODEL = "checked-model"


@dataclass(frozen=True)
class Check:
    sweep: Sweep
    space: dict[str, Any]
    """As it is saved."""
    unsaved: Path | None
    """The files of a model or a tokeniser that was given in memory."""
    has_unsaved_function: bool

    def run(self, progress: Progress) -> tuple[Results, str]:
        """The results, and where the space is."""
        files = create_store(self.sweep.files, TABLES).files
        if self.unsaved:
            files.remove(KEPT_MODEL)
            for file in self.unsaved.iterdir():
                files.write(f"{KEPT_MODEL}/{file.name}", file.read_bytes())
        is_users = files.exists("space.yaml") and not files.read("space.yaml").startswith(_HEADER.encode())
        name = "space-of-check.yaml" if is_users else "space.yaml"
        header = _HEADER + _IN_MEMORY * self.has_unsaved_function
        files.write(name, (header + yaml.safe_dump(self.space, sort_keys=False, allow_unicode=True)).encode())
        return self.sweep.run("none", progress), f"{self.sweep.files.location}/{name}"


@contextmanager
def planned_check(
    model: Any,
    data: str | PathLike[str] | pd.DataFrame,
    columns: Mapping[str, Any],
    *,
    keys: Mapping[str, Any],
    out: str,
    overrides: Sequence[str] = (),
    dry_run: bool = False,
) -> Iterator[Check]:
    """`columns` are keys of the task, and `keys` of the model. Those that are None are left out."""
    import torch

    frame = data if isinstance(data, pd.DataFrame) else None
    with scratch_folder() as scratch, ExitStack() as stack:
        choice, unsaved, function = _choice(model, keys, scratch)
        task = {} if frame is not None else {"path": _located(data)}
        content = _with_overrides(task | {key: value for key, value in columns.items() if value}, choice, overrides)
        paths = Paths(NO_SPACE, None, frame, function)
        stack.enter_context(all_at_once(dry_run, lambda: (content, paths)))
        space, _ = load_space(content, with_frame=frame is not None, origin=NO_SPACE)
        saved = space.model_dump(mode="json", exclude_unset=True)
        if frame is not None:
            del saved["tasks"][TASK]["path"]
        for entry in saved["tasks"][TASK]["models"]:
            entry |= {
                key: f"{ArrowFiles(out).location}/{KEPT_MODEL}"
                for key in entry
                if unsaved and entry[key] == str(unsaved)
            }
        if "cpus_per_trial" not in space.resources.model_fields_set:
            resources = space.resources.model_copy(update={"cpus_per_trial": torch.get_num_threads()})
            space = space.model_copy(update={"resources": resources})
        with planned_sweep(space, paths, out, dry_run=dry_run) as sweep:
            sweep.plan.manifest.space["tasks"][TASK]["models"] = [
                whole | own
                for whole, own in zip(
                    space.model_dump(mode="json")["tasks"][TASK]["models"], saved["tasks"][TASK]["models"], strict=True
                )
            ]
            yield Check(sweep, saved, unsaved, function is not None)


def _choice(model: Any, keys: Mapping[str, Any], scratch: Path) -> tuple[dict[str, Any], Path | None, Any]:
    """Its entry in `models`; the folder where anything loaded has been saved; and a black box that is in memory."""
    choice = {key: value for key, value in keys.items() if value is not None}
    kind, tokenizer, unsaved = "llm" if "prompt" in choice else "classifier", choice.pop("tokenizer", None), None
    if isinstance(model, str) and re.fullmatch(r"[\w.]+:[\w.]+", model) and not Path(model).exists():
        return choice | {"function": model}, None, None
    if not (isinstance(model, str | PathLike) or _is_from_transformers(model)):
        # The saved space can name it only as far as it can be imported.
        named = model if hasattr(model, "__qualname__") else type(model)
        return choice | {"function": f"{named.__module__}:{named.__name__.strip('<>')}"}, None, model
    from raysweep.models.pretrained.in_memory import saved_to, tokeniser_saved_to

    if not isinstance(model, str | PathLike):
        model = unsaved = saved_to(scratch, model, tokenizer)
    elif not isinstance(tokenizer, str | PathLike | None):
        tokenizer = unsaved = tokeniser_saved_to(scratch / "tokeniser", tokenizer)
    choice |= {"tokenizer": _located(tokenizer)} if isinstance(tokenizer, str | PathLike) else {}
    return choice | {kind: _located(model)}, unsaved, None


def _is_from_transformers(model: Any) -> bool:
    """Such models and pipelines can be called too, though not as a black box is."""
    inner = getattr(model, "_orig_mod", None) or getattr(model, "module", model)
    return hasattr(inner, "save_pretrained") and not hasattr(inner, "predict_proba")


def _located(given: Any) -> str:
    """So that the saved space works from anywhere. A name that is nothing here may be the hub's."""
    path = Path(given).expanduser()
    return str(path.absolute() if path.name not in ("", "..") else path.resolve()) if path.exists() else fspath(given)


def _with_overrides(task: dict[str, Any], choice: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """A key of the task or of the model needs no prefix."""
    of_models, rest = {key for kind in MODEL_KINDS.values() for key in kind.model_fields}, []
    for override in overrides:
        key = plain_key(override.partition("=")[0].partition(".")[0])
        if key not in {*of_models, *NotesTable.model_fields, *Space.model_fields} and "=" in override:
            hint = suggestion(key, [*of_models, *NotesTable.model_fields, *Space.model_fields])
            raise InputError(f"--set {override}: '{key}' is no key of a model, a task or a space.{hint}")
        if key in of_models:
            choice = overridden(choice, [override])
        else:
            rest.append(
                f"tasks.{TASK}." * (key in NotesTable.model_fields.keys() - Space.model_fields.keys()) + override
            )
    return overridden({"tasks": {TASK: task | {"models": [choice]}}}, rest)
