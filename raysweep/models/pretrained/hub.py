"""Finding a Hugging Face model in a folder or on the hub, and reading it. None of its own code is fetched or run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from raysweep._util.hashing import digest, file_digest
from raysweep._util.log import log
from raysweep.errors import InputError

_SETTINGS_FILES = ["*.json", "*.txt", "*.model"]
_SAFE_WEIGHTS, _OLDER_WEIGHTS = "*.safetensors", "pytorch_model*.bin"
_UNLIMITED = 2**24
UNMERGED = "this is a LoRA adapter. Merge it into its base with peft's merge_and_unload(), and save that."
_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "TOKENIZERS_PARALLELISM": "true"}
FROM_DISK_ALONE = {"local_files_only": True, "trust_remote_code": False}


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
        files = sorted(file for kind in (*_SETTINGS_FILES, _SAFE_WEIGHTS, _OLDER_WEIGHTS) for file in folder.glob(kind))
        return folder, f"sha256:{digest([file.name for file in files], [*map(file_digest, files)])}"
    # A mistyped folder must not be looked for on the hub.
    if name[0] in "./~" or name.count("/") > 1 or ("/" in name and any(place.parent.is_dir() for place in places)):
        where = " beside the space, in the working folder or under --data" * (len(set(places)) > 1)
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

    folder = download(revision, *_SETTINGS_FILES, *[_SAFE_WEIGHTS] * weights)
    if weights and not any(folder.glob(_SAFE_WEIGHTS)):
        download(folder.name, _OLDER_WEIGHTS)
    return folder, folder.name


def read_model(folder: Path, origin: str, auto_class: str) -> tuple[Any, dict[str, Any]]:
    """The model, and transformers' report of its `missing_keys` and `unexpected_keys`."""
    import transformers

    if not (folder / "config.json").is_file():
        inner = "".join(
            f" Did you mean its folder {one.parent.name}?" for one in sorted(folder.glob("*/config.json"))[-1:]
        )
        raise InputError(f"{origin}: expected config.json, weights and a tokeniser, and found no config.json.{inner}")
    try:
        # Named, since a model's config could otherwise choose an attention kernel that is fetched from the hub.
        model, report = getattr(transformers, auto_class).from_pretrained(
            folder,
            attn_implementation="eager",
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **FROM_DISK_ALONE,
        )
    except Exception as error:
        cause = "it needs code of its own, which is never run" if "trust_remote_code" in str(error) else None
        raise InputError(f"{origin}: the model could not be loaded: {cause or first_line(error)}.") from None
    mismatched = sorted(report["mismatched_keys"])
    refuse_weights(origin, [f"{name} should be {tuple(own)} and is {tuple(saved)}" for name, saved, own in mismatched])
    return model, report


def twin_of(model: Any) -> Any:
    """A copy on the same weights, to try things on: asking for attention leaves hooks that cannot be pickled."""
    return deepcopy(model, {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())})


def context_length(model: Any, tokeniser: Any, asked: int | None, origin: str) -> int:
    """By default, where `truncation=True` cuts."""
    most = getattr(model.config, "max_position_embeddings", None)
    most = most if most and most > 0 else _UNLIMITED
    positions = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if (unused := getattr(positions, "padding_idx", None)) is not None:  # RoBERTa counts from after its padding id
        most -= unused + 1
    if asked and asked > most:
        raise InputError(f"{origin}: `max_length` is {asked:,}, and the model has {most:,} positions.")
    return asked or int(min(most, tokeniser.model_max_length))


def refuse_weights(origin: str, faults: Sequence[str]) -> None:
    if faults:
        raise InputError(f"{origin}: {len(faults)} of its weights do not fit its config.json: {faults[0]}.")


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")[:300]
