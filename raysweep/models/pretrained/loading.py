"""Loading a Hugging Face encoder from a folder or the hub. None of a model's own code is fetched or run."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from raysweep._util.hashing import digest, file_digest
from raysweep._util.log import log
from raysweep.errors import InputError
from raysweep.models.pooled.encoders.base import Embedded
from raysweep.models.pretrained.encoder import Transformer

_SETTINGS_FILES = ["*.json", "*.txt", "*.model"]
_SAFE_WEIGHTS, _OLDER_WEIGHTS = "*.safetensors", "pytorch_model*.bin"
_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "TOKENIZERS_PARALLELISM": "true"}
_FROM_DISK_ALONE = {"local_files_only": True, "trust_remote_code": False}


@contextmanager
def _quietly() -> Iterator[None]:
    from transformers import logging

    with ExitStack() as stack:
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled():
            stack.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        yield


@_quietly()
def load_encoder(
    folder: Path, origin: str, *, window: int, frozen: bool
) -> tuple[Transformer, Callable[[Sequence[str]], list[np.ndarray]]]:
    """The encoder, and what gives each text's (pieces, 3): an id, and a start and an end in characters."""
    tokeniser, network = _read(folder, origin)

    def tokenise(texts: Sequence[str]) -> list[np.ndarray]:
        # A note that spells out "[SEP]" stays text.
        options = {"add_special_tokens": False, "split_special_tokens": True, "truncation": False, "verbose": False}
        found = tokeniser(list(texts), return_offsets_mapping=True, **options)
        return [
            np.column_stack([ids, spans]) if ids else np.array([[tokeniser.unk_token_id or 0, 0, len(text)]])
            for text, ids, spans in zip(texts, found["input_ids"], found["offset_mapping"], strict=True)
        ]

    return _wrapped(tokeniser, network, window, frozen, origin), tokenise


def locate(name: str, revision: str | None, places: Sequence[Path], origin: str) -> tuple[Path, str]:
    """The model's folder, and its commit on the hub or else a hash of its files."""
    if find_spec("transformers") is None:
        raise InputError(f"{origin}: this needs the extra raysweep[transformers]. Run `pip install transformers`.")
    log.info(f"Loading {name}.")
    os.environ.update(_QUIET | os.environ.copy())
    if folder := next((place.resolve() for place in places if place.is_dir()), None):
        if revision:
            raise InputError(f"{origin}: `revision` is for the hub, and a folder is pinned by its contents.")
        files = sorted(file for kind in (*_SETTINGS_FILES, _SAFE_WEIGHTS, _OLDER_WEIGHTS) for file in folder.glob(kind))
        return folder, f"sha256:{digest([file.name for file in files], [*map(file_digest, files)])}"
    # A mistyped folder must not be looked for on the hub.
    if name[0] in "./~" or name.count("/") > 1 or ("/" in name and any(place.parent.is_dir() for place in places)):
        raise InputError(f"{origin}: there is no such folder beside the space, in the working folder or under --data.")

    from huggingface_hub import snapshot_download

    def download(revision: str | None, *patterns: str) -> Path:
        try:
            return Path(snapshot_download(name, revision=revision, allow_patterns=[*patterns], ignore_patterns="*/*"))
        except Exception as error:
            raise InputError(
                f"{origin}: this is no folder here, and the Hugging Face hub did not give it ({_first_line(error)}). "
                "Check the name and the connection, or give a folder that holds the model."
            ) from None

    folder = download(revision, *_SETTINGS_FILES, _SAFE_WEIGHTS)
    return (folder if any(folder.glob(_SAFE_WEIGHTS)) else download(folder.name, _OLDER_WEIGHTS)), folder.name


def _read(folder: Path, origin: str) -> tuple[Any, Any]:
    import transformers

    if not (folder / "config.json").is_file():
        raise InputError(f"{origin}: expected config.json, weights and a tokeniser, and found no config.json.")
    try:
        # Named, since a model's config could otherwise choose an attention kernel that is fetched from the hub.
        network, report = transformers.AutoModel.from_pretrained(
            folder,
            attn_implementation="eager",
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **_FROM_DISK_ALONE,
        )
        tokeniser = transformers.AutoTokenizer.from_pretrained(folder, **_FROM_DISK_ALONE)
    except Exception as error:
        cause = "it needs code of its own, which is never run" if "trust_remote_code" in str(error) else None
        raise InputError(f"{origin}: the model could not be loaded: {cause or _first_line(error)}.") from None
    faults = [f"{name} is missing" for name in sorted(report["missing_keys"]) if not name.startswith("pooler")]
    faults += [
        f"{name} should be {tuple(expected)} and is {tuple(found)}"
        for name, found, expected in sorted(report["mismatched_keys"])
    ]
    if faults:
        raise InputError(f"{origin}: {len(faults)} of its weights do not fit its config.json: {faults[0]}.")
    if network.config.is_encoder_decoder:
        raise InputError(f"{origin}: expected an encoder, such as BERT, and this is an encoder with a decoder.")
    return tokeniser, network


def _wrapped(tokeniser: Any, network: Any, window: int, frozen: bool, origin: str) -> Transformer:
    """The encoder, once a whole window through it has given what the network gives by itself."""
    try:
        embeddings = network.get_input_embeddings().num_embeddings
        if not (tokeniser.is_fast and len(tokeniser.all_special_ids) < len(tokeniser) <= embeddings):
            raise ValueError(
                f"expected a tokeniser that gives offsets and has up to {embeddings:,} pieces, and "
                f"{type(tokeniser).__name__} has {len(tokeniser):,}; are its files there?"
            )
        ids = tokeniser("a " * window, truncation=True, max_length=window)
        places = [place for place, sequence in enumerate(ids.sequence_ids()) if sequence is not None]
        ids, inside = ids["input_ids"], slice(places[0], places[-1] + 1)
        specials = {"opening": ids[: inside.start], "closing": ids[inside.stop :]}
        encoder = Transformer(network, **specials, window=window, frozen=frozen, mask_id=tokeniser.mask_token_id)
        with torch.no_grad():
            expected, index = network(torch.tensor([ids]))[0][:, inside], torch.arange(len(places))[None]
            found = encoder(Embedded(encoder.embed(torch.tensor(ids[inside])), index, index >= 0)).dense()
        if not torch.allclose(found, expected, rtol=1e-2, atol=1e-3):
            raise ValueError("its states from embeddings differ from its states from ids, so gradients would mislead")
    except Exception as error:
        raise InputError(
            f"{origin}: it could not encode a `window` of {window} pieces: {_first_line(error)}."
        ) from None
    return encoder


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")[:300]
