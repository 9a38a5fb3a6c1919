"""The space that `check` stands for: one model, and one table."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import count
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from raysweep._util.log import log
from raysweep._util.scratch import scratch_folder
from raysweep._util.wording import suggestion
from raysweep.errors import InputError
from raysweep.families.function import TextFunctionKeys
from raysweep.families.hugging_face import lost_methods
from raysweep.findings import Finding
from raysweep.jobs import TABLES
from raysweep.models.capabilities import ON_TEXT
from raysweep.results.frames import Results
from raysweep.space.base import plain_key
from raysweep.space.load import NO_SPACE, Paths, load_space, overridden
from raysweep.space.models import model_keys
from raysweep.space.schema import Space
from raysweep.space.tasks import ColumnsTable, NotesTable, VisitsTable
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import create_store
from raysweep.sweep.events import Progress
from raysweep.sweep.faults import all_at_once
from raysweep.sweep.run import Sweep, planned_sweep

_MOST_NAMED = 3
_MODEL_KEYS = {key for form in ("notes", "visits") for kind in model_keys(form).values() for key in kind.model_fields}
_TASK_KEYS = {*NotesTable.model_fields, *ColumnsTable.model_fields, *VisitsTable.model_fields}
_HEADER = "# Written by `raysweep check`, which replaces it. `raysweep tune --space` runs it, on a cluster too.\n"
_IN_MEMORY = "# The black box was given in memory: make `function` a MODULE:NAME that can be imported.\n"
KEPT_MODEL = "checked-model"


@dataclass(frozen=True)
class Check:
    sweep: Sweep
    space: dict[str, Any]
    """As it is saved."""
    unsaved: dict[str, Path]
    """The files of a model or a tokeniser that was given in memory, by their places in the results folder."""
    has_unsaved_function: bool

    def run(self, address: str | None, progress: Progress) -> tuple[Results, str]:
        """The results, and where the space is."""
        files = create_store(self.sweep.files, TABLES).files
        for place, file in self.unsaved.items():
            files.write(place, file.read_bytes())
        is_users = files.exists("space.yaml") and not files.read("space.yaml").startswith(_HEADER.encode())
        name = "space-of-check.yaml" if is_users else "space.yaml"
        header = _HEADER + _IN_MEMORY * self.has_unsaved_function
        files.write(name, (header + yaml.safe_dump(self.space, sort_keys=False, allow_unicode=True)).encode())
        sweep, space = self.sweep, self.sweep.plan.space
        if (address or "").lower() == "none" and "cpus_per_trial" not in space.resources.model_fields_set:
            import torch

            resources = space.resources.model_copy(update={"cpus_per_trial": torch.get_num_threads()})
            sweep = replace(sweep, plan=replace(sweep.plan, space=space.model_copy(update={"resources": resources})))
        return sweep.run(address, progress), f"{self.sweep.files.location}/{name}"


@contextmanager
def planned_check(
    model: Any,
    data: str | PathLike[str] | pd.DataFrame,
    columns: Mapping[str, Any],
    *,
    keys: Mapping[str, Any],
    out: str,
    overrides: Sequence[str] = (),
    scores: Mapping[str, Any] | None = None,
    dry_run: bool = False,
) -> Iterator[Check]:
    """`columns` are keys of the task, and `keys` of the model. Those that are None are left out.

    `scores` are explanations of a table's columns, in memory.
    """
    from raysweep.models.pretrained.routes import AnotherModel

    if bool(columns["text"]) == bool(columns["features"]):
        raise InputError("Name either the `text` that the model reads, or its `features`.")
    if not (is_generated := columns["output"] or columns["generate"]) and not columns["labels"]:
        raise InputError(
            "Name the `label` that the model predicts, or the `output` that it wrote, or have it `generate`."
        )
    if is_generated and not keys.get("prompt"):
        raise InputError("Give the `prompt` that the model writes from, with {text} for the source.")
    paths = Paths(NO_SPACE, None, data if isinstance(data, pd.DataFrame) else None, scores=scores or {})

    def planned(model: Any, keys: Mapping[str, Any], overrides: Sequence[str]) -> AbstractContextManager[Check]:
        return _planned(model, data, paths, columns, keys, out, overrides, dry_run=dry_run)

    with ExitStack() as stack:
        try:
            check = stack.enter_context(planned(model, keys, overrides))
        except AnotherModel as difference:
            if not isinstance(keys.get("prompt") or "", str) and len(keys["prompt"]) > 1:
                raise InputError(f"{difference} Check one prompt at a time, and it is audited as it is.") from None
            kept = [one for one in overrides if _key_of(one) not in _MODEL_KEYS - TextFunctionKeys.model_fields.keys()]
            check = stack.enter_context(planned(_named_as(model, difference.black_box), {}, kept))
            costs = lost_methods(difference.capabilities & ~ON_TEXT, ON_TEXT)
            instead = "{difference} So it is audited as a black box, {costs}."
            log.warning(warning := Finding("as_black_box", instead, difference=str(difference), costs=costs))
            check.sweep.plan.manifest.warnings.append(warning)
        yield check


@contextmanager
def _planned(
    model: Any,
    data: str | PathLike[str] | pd.DataFrame,
    paths: Paths,
    columns: Mapping[str, Any],
    keys: Mapping[str, Any],
    out: str,
    overrides: Sequence[str],
    *,
    dry_run: bool,
) -> Iterator[Check]:
    frame, name = paths.frame, _task_name(columns["labels"]) or str(columns["output"] or "generated")
    with scratch_folder() as scratch, ExitStack() as stack:
        choice, unsaved, paths = _choice(model, keys, scratch, paths)
        task = {} if frame is not None else {"path": _located(data)}
        task |= {key: value for key, value in columns.items() if value}
        content = _with_overrides(name, task, choice, overrides)
        stack.enter_context(all_at_once(dry_run, lambda: (content, paths)))
        space, _ = load_space(content, with_frame=frame is not None, origin=NO_SPACE)
        saved = space.model_dump(mode="json", exclude_unset=True)
        if frame is not None:
            del saved["tasks"][name]["path"]
        folder, places = _kept_in(ArrowFiles(out), unsaved) if unsaved else ("", {})
        for entry in saved["tasks"][name]["models"]:
            kept = (key for key in entry if unsaved and entry[key] == str(unsaved))
            entry |= dict.fromkeys(kept, f"{ArrowFiles(out).location}/{folder}")
        with planned_sweep(space, paths, out, dry_run=dry_run) as sweep:
            stored = sweep.plan.manifest.space["tasks"][name]
            stored["models"] = [
                whole | own for whole, own in zip(stored["models"], saved["tasks"][name]["models"], strict=True)
            ]
            yield Check(sweep, saved, places, paths.function is not None)


def _kept_in(files: ArrowFiles, unsaved: Path) -> tuple[str, dict[str, Path]]:
    """A folder of the results, and its files to be. Another model's is left alone, as its trial still needs it."""
    own = {file.relative_to(unsaved).as_posix(): file for file in unsaved.rglob("*") if file.is_file()}
    for number in count(1):
        folder = KEPT_MODEL if number == 1 else f"{KEPT_MODEL}-{number}"
        places = {f"{folder}/{name}": file for name, file in own.items()}
        if all(place in places and files.read(place) == places[place].read_bytes() for place in files.sizes(folder)):
            break
    return folder, places


def _task_name(labels: Sequence[Any]) -> str:
    return ", ".join(map(str, labels)) if len(labels) <= _MOST_NAMED else f"{len(labels)} labels"


def _choice(
    model: Any, keys: Mapping[str, Any], scratch: Path, paths: Paths
) -> tuple[dict[str, Any], Path | None, Paths]:
    """Its entry in `models`; the folder where anything loaded has been saved; and paths with what is in memory."""
    choice = {key: value for key, value in keys.items() if value is not None}
    choice |= {"entailment": _located(choice["entailment"])} if "entailment" in choice else {}
    kind, tokenizer, unsaved = "llm" if "prompt" in choice else "classifier", choice.pop("tokenizer", None), None
    if isinstance(model, str) and re.match(r"(?i)https?://|(localhost|[\d.]+):\d", model):
        return choice | {"endpoint": model}, None, paths
    if isinstance(model, str) and re.fullmatch(r"[\w.]+:[\w.]+", model) and not Path(model).exists():
        return choice | {"function": model}, None, paths
    if not (isinstance(model, str | PathLike) or _is_from_transformers(model)):
        # The saved space can name it only as far as it can be imported.
        named = model if hasattr(model, "__qualname__") else type(model)
        return (
            choice | {"function": f"{named.__module__}:{named.__name__.strip('<>')}"},
            None,
            replace(paths, function=model),
        )
    from raysweep.models.pretrained.in_memory import Loaded, PipelineScores, tokeniser_saved_to

    if not isinstance(model, str | PathLike):
        if (loaded := Loaded.of(model, tokenizer)).is_black_box:
            return _choice(_named_as(model, PipelineScores(model)), keys, scratch, paths)
        model = unsaved = loaded.saved_to(scratch)
        choice, paths = loaded.with_settings(choice), replace(paths, loaded=loaded)
    elif not isinstance(tokenizer, str | PathLike | None):
        tokenizer = unsaved = tokeniser_saved_to(scratch / "tokeniser", tokenizer)
    choice |= {"tokenizer": _located(tokenizer)} if isinstance(tokenizer, str | PathLike) else {}
    return choice | {kind: _located(model)}, unsaved, paths


def _named_as(model: Any, black_box: Callable[[list[str]], Any]) -> Callable[[list[str]], Any]:
    def function(texts: list[str]) -> Any:
        return black_box(texts)

    function.__module__, function.__name__ = type(model).__module__, type(model).__name__
    return function


def _is_from_transformers(model: Any) -> bool:
    """Such models and pipelines can be called too, though not as a black box is."""
    inner = getattr(model, "_orig_mod", None) or getattr(model, "module", model)
    return hasattr(inner, "save_pretrained") and not hasattr(inner, "predict_proba")


def _located(given: Any) -> str:
    """So that the saved space works from anywhere. A name that is nothing here may be the hub's."""
    path = Path(given).expanduser()
    return str(path.absolute() if path.name not in ("", "..") else path.resolve()) if path.exists() else fspath(given)


def _key_of(override: str) -> str:
    return plain_key(override.partition("=")[0].partition(".")[0])


def _with_overrides(
    name: str, task: dict[str, Any], choice: dict[str, Any], overrides: Sequence[str]
) -> dict[str, Any]:
    """A key of the task or of the model needs no prefix."""
    of_space = []
    for override in overrides:
        key, known = _key_of(override), [*sorted(_MODEL_KEYS), *sorted(_TASK_KEYS), *Space.model_fields]
        if key not in known and "=" in override:
            # Without its value, which may be a secret.
            raise InputError(f"--set: '{key}' is no key of a model, a task or a space.{suggestion(key, known)}")
        if key in _MODEL_KEYS:
            choice = overridden(choice, [override])
        elif key in _TASK_KEYS - Space.model_fields.keys():
            task = overridden(task, [override])
        else:
            of_space.append(override)
    return overridden({"tasks": {name: {"models": [choice]} | task}}, of_space)
