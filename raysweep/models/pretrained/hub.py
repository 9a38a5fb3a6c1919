"""Finding a Hugging Face model in a folder or on the hub, and reading it. None of its own code is fetched or run."""

import json
import os
import re
import sys
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import torch

from raysweep._util.ids import digest, file_digest
from raysweep._util.log import log
from raysweep._util.scratch import scratch_folder
from raysweep.errors import InputError
from raysweep.models.devices import is_native
from raysweep.models.pretrained import adapters

_SETTINGS_FILES = ["*.json", "*.txt", "*.model"]
_ALSO_FETCHED = ["*.jinja", "*.tiktoken", "*.spm", "*.codes", "*.bpe"]
"""What these decide is in a model's id in its own right."""
_SAFE_WEIGHTS, _OLDER_WEIGHTS = "*.safetensors", ("pytorch_model*.bin", "adapter_model.bin")
_UNLIMITED, _MOST_TRIED = 2**24, 4096
_HEADS = r"(classifier(\.out_proj)?|score|classification_head\.out_proj)\.weight"
_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "TOKENIZERS_PARALLELISM": "true"}
FROM_DISK_ALONE = {"local_files_only": True, "trust_remote_code": False}


@dataclass(frozen=True)
class Saved:
    """The folders that hold a model."""

    weights: Path
    tokeniser: Path
    adapter: Path | None = None

    @property
    def config_folder(self) -> Path:
        return self.adapter if self.adapter and (self.adapter / "config.json").is_file() else self.weights

    @property
    def config(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError):  # loading it says what is wrong
            return dict(json.loads((self.config_folder / "config.json").read_bytes()))
        return {}

    @property
    def architecture(self) -> str | None:
        return (self.config.get("architectures") or [None])[0]


@dataclass(frozen=True)
class Precision:
    """The one that a model is run in. Unless it was asked for by name, a device that would emulate it uses float32."""

    name: str = "float32"
    is_asked: bool = False

    @classmethod
    def of(cls, saved: Saved, asked: str | None) -> Self:
        is_narrow = "bfloat16" in (saved.config.get("dtype"), saved.config.get("torch_dtype"))
        return cls(asked or ("bfloat16" if is_narrow else "float32"), asked is not None)

    def __str__(self) -> str:
        return "bfloat16 on a device that has it" if self.name == "bfloat16" and not self.is_asked else self.name

    def on(self, device: str) -> torch.dtype:
        return torch.bfloat16 if self.name == "bfloat16" and (self.is_asked or is_native(device)) else torch.float32

    def place(self, model: Any, device: str) -> None:
        if model.dtype != self.on(device):
            for weights in filter(torch.is_floating_point, model.parameters()):
                weights.data = weights.data.to(self.on(device))  # buffers, such as rotary angles, keep their digits
        model.to(device)


@contextmanager
def quietly() -> Iterator[None]:
    from transformers import logging

    with ExitStack() as stack:
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled():
            stack.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        yield


def locate(
    name: str, revision: str | None, places: Sequence[Path], origin: str, *, weights: bool = True
) -> tuple[Path, str]:
    """The model's folder, and its commit on the hub or else a hash of its files."""
    if find_spec("transformers") is None:
        raise InputError(
            f"{origin}: this needs the extra raysweep[transformers]. Run `pip install transformers sentencepiece`."
        )
    log.info(f"Loading {name}.")
    os.environ.update(_QUIET | os.environ.copy())
    if folder := next((place.resolve() for place in places if place.is_dir()), None):
        if revision:
            raise InputError(f"{origin}: `revision` is for the hub, and a folder is pinned by its contents.")
        files = sorted(
            file for kind in (*_SETTINGS_FILES, _SAFE_WEIGHTS, *_OLDER_WEIGHTS) for file in folder.glob(kind)
        )
        return folder, f"sha256:{digest([file.name for file in files], [*map(file_digest, files)])}"
    # A mistyped folder must not be looked for on the hub.
    if name[0] in "./~" or name.count("/") > 1 or ("/" in name and any(place.parent.is_dir() for place in places)):
        where = " beside the space, in the working folder or under --data" if len(set(places)) > 1 else ""
        raise InputError(f"{origin}: there is no such folder{where}.")

    from huggingface_hub import snapshot_download

    def download(revision: str | None, *patterns: str) -> Path:
        try:
            return Path(snapshot_download(name, revision=revision, allow_patterns=[*patterns], ignore_patterns="*/*"))
        except Exception as error:
            raise InputError(
                f"{origin}: this is no folder here, and the Hugging Face hub did not give it ({first_line(error)}). "
                "Check the name and the connection, or give a folder that holds the model."
            ) from None

    folder = download(revision, *_SETTINGS_FILES, *_ALSO_FETCHED, *([_SAFE_WEIGHTS] if weights else []))
    if weights and not any(folder.glob(_SAFE_WEIGHTS)):
        download(folder.name, *_OLDER_WEIGHTS)
    return folder, folder.name


def read_as_run(saved: Saved, origin: str, auto_class: str, precision: Precision) -> tuple[Any, dict[str, Any]]:
    """As `read_model`, in the way that `from_pretrained` gives it by default, and with any adapter."""
    options: dict[str, Any] = {"dtype": precision.on("cpu")}
    if not saved.adapter:
        model, report = read_model(saved.weights, origin, auto_class, ("sdpa", "eager"), **options)
        return model.eval().requires_grad_(False), report
    with refused_as(f"{origin}: its adapter could not be loaded"):
        shapes = adapters.saved_shapes(saved.adapter)
    heads = [shape[0] for name, shape in shapes.items() if re.fullmatch(_HEADS, name)]
    if heads and len(saved.config.get("id2label") or "01") != heads[0]:
        options["num_labels"] = heads[0]
    with _without_adapter(saved) as folder:
        model, report = read_model(folder, origin, auto_class, ("sdpa", "eager"), replaced=shapes, **options)
        with refused_as(f"{origin}: its adapter could not be loaded"):
            model = adapters.adapted(model, saved.adapter)
    report = {"missing_keys": set(report["missing_keys"]) - shapes.keys(), "unexpected_keys": ()}
    return model.eval().requires_grad_(False), report


@contextmanager
def _without_adapter(saved: Saved) -> Iterator[Path]:
    """transformers would load an adapter beside the weights in a way of its own, so it is shown the rest alone."""
    with scratch_folder() as folder:
        files = {file.name: file for file in saved.weights.iterdir() if not file.name.startswith("adapter_")}
        for name, file in (files | {"config.json": saved.config_folder / "config.json"}).items():
            (folder / name).symlink_to(file)
        yield folder


def read_model(
    folder: Path,
    origin: str,
    auto_class: str,
    attentions: Sequence[str] = ("eager",),
    replaced: Collection[str] = (),
    **options: Any,
) -> tuple[Any, dict[str, Any]]:
    """The model, and transformers' report of its `missing_keys` and `unexpected_keys`.

    It gets the first of `attentions` that it has. The weights named in `replaced` need not fit.
    """
    import transformers

    if not (folder / "config.json").is_file():
        inner = max(folder.glob("*/config.json"), default=None)
        hint = f" Did you mean its folder {inner.parent.name}?" if inner else ""
        raise InputError(f"{origin}: expected config.json, weights and a tokeniser, and found no config.json.{hint}")
    options = {"dtype": torch.float32, "ignore_mismatched_sizes": True, "output_loading_info": True} | options
    for attention in attentions:
        try:
            # Named, since a model's config could otherwise choose an attention kernel that is fetched from the hub.
            model, report = getattr(transformers, auto_class).from_pretrained(
                folder, attn_implementation=attention, **options, **FROM_DISK_ALONE
            )
            break
        except Exception as error:
            if attention == attentions[-1]:
                cause = "it needs code of its own, which is never run" if "trust_remote_code" in str(error) else None
                raise InputError(f"{origin}: the model could not be loaded: {cause or first_line(error)}.") from None
    mismatched = sorted(fault for fault in report["mismatched_keys"] if fault[0] not in replaced)
    refuse_weights(
        origin, [f"{name} should be {tuple(wanted)} and is {tuple(saved)}" for name, saved, wanted in mismatched]
    )
    if any("lora_" in name for name in report["unexpected_keys"]):
        raise InputError(f"{origin}: its weights hold a LoRA that is not merged. Save it with peft's save_pretrained.")
    return model, report


def registered(module: Any) -> Any:
    """transformers learns which outputs a class can record only when one is built. Until then it gives none."""
    if (transformers := sys.modules.get("transformers")) and isinstance(module, torch.nn.Module):
        for part in (part for part in module.modules() if isinstance(part, transformers.PreTrainedModel)):
            # An empty one will do. A class that takes more than a config is built by the model that holds it.
            with suppress(Exception), torch.device("meta"), torch.random.fork_rng(devices=[]):
                type(part)(deepcopy(part.config))
    return module


def twin_of(model: Any) -> Any:
    """A copy on the same weights. Calling a model may change it, and asking for attention leaves hooks in it."""
    buffers = {id(buffer): buffer.clone() for buffer in model.buffers()}
    parameters = {id(weights): weights for weights in model.parameters()}
    # Each module has a dozen empty tables of hooks, and deepcopy would spend most of its time on them.
    attributes = (value for module in model.modules() for value in vars(module).values())
    tables = {id(value): value.copy() for value in attributes if type(value) in (OrderedDict, set) and not value}
    return deepcopy(model, buffers | parameters | tables)


def with_attention(model: Any, kind: str) -> Any:
    """In each part that has that kind. T5's two stacks, for one, each have a config of their own."""
    import transformers

    was_fused = model.config._attn_implementation == "sdpa"
    for part in model.modules():
        if was_fused and getattr(part, "attn_logit_softcapping", None):  # fused attention ignores it
            part.attn_logit_softcapping = None
        if isinstance(part, transformers.PreTrainedModel):
            with suppress(ValueError):
                part.set_attn_implementation(kind)
    return model


def context_length(model: Any, tokeniser: Any, asked: int | None, origin: str) -> int:
    """By default, where `truncation=True` cuts."""
    most = getattr(model.config, "max_position_embeddings", None)
    most = most if most and most > 0 else _UNLIMITED
    positions = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if (unused := getattr(positions, "padding_idx", None)) is not None:  # RoBERTa counts from after its padding id
        most -= unused + 1
    wanted = asked or int(min(tokeniser.model_max_length, _UNLIMITED))
    # A language model runs past its length too, and makes no sense there.
    if wanted <= most or ((asked or (most <= _MOST_TRIED and not model.can_generate())) and _runs_on(model, most + 1)):
        return wanted
    if asked:
        raise InputError(f"{origin}: `max_length` is {asked:,}, and the model has {most:,} positions.")
    return most


@torch.no_grad()
def _runs_on(model: Any, length: int) -> bool:
    """Relative positions, such as DeBERTa's, have no table to run out of."""
    with suppress(Exception):
        ordinary = next(n for n in range(5, 9) if n != getattr(model.config, "pad_token_id", None))
        twin_of(model).base_model(input_ids=torch.full((1, length), ordinary))
        return True
    return False


def refuse_weights(origin: str, faults: Sequence[str]) -> None:
    if faults:
        raise InputError(f"{origin}: {len(faults)} of its weights do not fit its config.json: {faults[0]}.")


@contextmanager
def refused_as(fault: str) -> Iterator[None]:
    """The libraries raise errors of every kind for files that they cannot use."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{fault}: {first_line(error)}.") from None


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")[:300]
