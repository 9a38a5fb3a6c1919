"""A Hugging Face model that a user has loaded already. It is audited from its saved files, and left as it was."""

from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any

from raysweep.errors import InputError
from raysweep.models.custom.copying import unwrapped
from raysweep.models.pretrained.hub import UNMERGED, quietly


def saved_to(scratch: Path, model: Any, tokenizer: Any) -> Path:
    """`model` may be a pipeline. A `tokenizer` that is a path or a name is not saved."""
    if hasattr(model, "task") and hasattr(model, "tokenizer"):
        model, tokenizer = model.model, model.tokenizer if tokenizer is None else tokenizer
    model = unwrapped(model)
    origin = f"`model`, a {type(model).__name__}"
    if any("lora_" in name for name, _ in getattr(model, "named_parameters", tuple)()):
        raise InputError(f"{origin}: {UNMERGED}")
    if tokenizer is None:
        raise InputError(f"{origin}: it needs its tokeniser too, as `tokenizer`.")
    folder, config = (
        scratch / (Path(model.name_or_path).name.strip(".") or type(model).__name__),
        deepcopy(vars(model.config)),
    )
    with quietly():
        try:
            model.save_pretrained(folder)
        finally:  # saving writes in the config
            vars(model.config).clear()
            vars(model.config).update(config)
    return folder if isinstance(tokenizer, str | PathLike) else tokeniser_saved_to(folder, tokenizer)


def tokeniser_saved_to(folder: Path, tokenizer: Any) -> Path:
    if not hasattr(tokenizer, "save_pretrained"):
        raise InputError("`tokenizer` must be a tokeniser from transformers, a folder, or a name on the hub.")
    # A tokeniser keeps the padding and truncation of its last call, which would change the files' hash.
    (tokenizer := deepcopy(tokenizer))("")
    tokenizer.save_pretrained(folder)
    return folder
