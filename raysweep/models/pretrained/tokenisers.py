"""A model's tokeniser, from whichever of its files were saved, and the windows in which its pieces are read."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from torch import Tensor

from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.models.pretrained.hub import FROM_DISK_ALONE, first_line

LongNotes = Literal["cut", "mean", "max"]
SPECIAL = -1
ANY_TEXT = "no fever today, and the chest is clear"
_CASED_SHARE, _PADDED = 0.01, 512
_GIVE = "Save it beside the model with save_pretrained; `raysweep check` also takes --tokenizer"


@dataclass(frozen=True)
class Tokeniser:
    own: Any
    """From transformers."""
    recased: bool
    """Whether it treats capitals otherwise than its files would have it."""
    warnings: list[Finding]
    origin: str
    embeddings: int
    """How many pieces the model knows. A tokeniser may have spare ones, as for padding."""

    @property
    def mask_id(self) -> int | None:
        return mask if (mask := self.own.mask_token_id) is not None and mask < self.embeddings else None

    def pieces(self, texts: Sequence[str], **options: Any) -> list[np.ndarray]:
        """For each text, (pieces, 3): an id, and a start and an end in characters."""
        options |= {"add_special_tokens": False, "truncation": False, "padding": False, "verbose": False}
        encoded = self.own(list(texts), return_offsets_mapping=True, **options)
        if any(max(ids, default=0) >= self.embeddings for ids in encoded["input_ids"]):
            raise InputError(f"{self.origin}: a note spells a token that was added to the tokeniser and not the model.")
        pairs = zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
        return [np.column_stack([ids, np.reshape(spans, (-1, 2))]).astype(np.int64) for ids, spans in pairs]


class Window(NamedTuple):
    ids: np.ndarray
    owners: np.ndarray
    """For each piece, the place of its unit in the document, or SPECIAL."""

    def by_unit(self, values: np.ndarray, units: int) -> np.ndarray:
        """The sum of each unit's pieces' values."""
        return np.bincount(self.owners - SPECIAL, values, units + 1)[1:]


@dataclass(frozen=True, kw_only=True)
class Framing:
    opening: tuple[int, ...]
    closing: tuple[int, ...]
    """The special ids around every sequence."""
    max_length: int
    keeps_end: bool = False
    long_notes: LongNotes = "cut"
    stride: int = 0
    """How many pieces a window shares with the one before it."""

    @property
    def room(self) -> int:
        return self.max_length - len(self.opening) - len(self.closing)

    @property
    def seen(self) -> slice:
        """Which of a document's pieces the model is given."""
        if self.long_notes != "cut":
            return slice(None)
        return slice(-self.room, None) if self.keeps_end else slice(self.room)

    def windows(self, pieces: np.ndarray, owners: np.ndarray | None = None) -> list[Window]:
        """Without `owners`, each piece is a unit."""
        owners = np.arange(len(pieces)) if owners is None else owners
        pieces, owners, windows = pieces[self.seen], owners[self.seen], []
        for start in range(0, max(len(pieces) - self.stride, 1), self.room - self.stride):
            # As in transformers, the first window is at the end that is kept.
            end = len(pieces) - start
            part = slice(max(end - self.room, 0), end) if self.keeps_end else slice(start, start + self.room)
            ids = np.concatenate([self.opening, pieces[part], self.closing]).astype(np.int64)
            windows.append(Window(ids, np.full(len(ids), SPECIAL)))
            windows[-1].owners[len(self.opening) : len(ids) - len(self.closing)] = owners[part]
        return windows

    def pool(self, logits: Tensor, windows: Sequence[Window], *, exclusive: bool) -> Tensor:
        """(…, labels) from (…, windows, labels). Under a softmax, only normalised logits can be compared."""
        if len(windows) == 1:
            return logits[..., 0, :]
        if self.long_notes != "max":
            return logits.new_tensor(self.shares(logits, windows, exclusive=exclusive)) @ logits
        return (logits.log_softmax(dim=-1) if exclusive else logits).max(dim=-2).values

    def shares(self, logits: Tensor, windows: Sequence[Window], *, exclusive: bool) -> np.ndarray:
        """(windows,): how much each counts. In a plain mean, one more word could add a window that halves the rest."""
        if self.long_notes != "max":
            sizes = np.array([max((window.owners != SPECIAL).sum(), 1) for window in windows])
            return sizes / sizes.sum()
        winners = (logits.log_softmax(dim=-1) if exclusive else logits).argmax(dim=0).numpy()
        return np.bincount(winners, minlength=len(logits)) / len(winners)


def special_ids(tokeniser: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Those that a tokeniser from transformers puts before a text, and after it."""
    encoded = tokeniser(ANY_TEXT, verbose=False)
    places = [place for place, sequence in enumerate(encoded.sequence_ids()) if sequence is not None] or [0]
    return tuple(encoded["input_ids"][: places[0]]), tuple(encoded["input_ids"][places[-1] + 1 :])


def read_tokeniser(
    folder: Path, origin: str, model: Any, lowercase: bool | None = None, *, as_saved: bool = False
) -> Tokeniser:
    """`as_saved` is for a model that is audited as it is, and so must be given what transformers would give it."""
    embeddings = model.get_input_embeddings().weight.shape[0]
    tokeniser, recased, warnings = _in_its_case(folder, origin, model, lowercase, as_saved)
    # Embeddings are often padded to a round number.
    if embeddings - len(tokeniser) > max(_PADDED, embeddings / 25):
        doubt = "It has {own} pieces, and its tokeniser only {known}. Is that its own?"
        warnings.append(Finding("smaller_tokeniser", doubt, own=f"{embeddings:,}", known=f"{len(tokeniser):,}"))
    return Tokeniser(tokeniser, recased, warnings, origin, embeddings)


def _in_its_case(
    folder: Path, origin: str, model: Any, lowercase: bool | None, as_saved: bool
) -> tuple[Any, bool, list[Finding]]:
    saved, settings = _read(folder, origin, model), folder / "tokenizer_config.json"
    vocabulary = saved.get_vocab()
    capitals = [piece for piece in vocabulary if piece.isascii() and piece.isalpha() and piece.istitle()]
    lowers = _lowers_case(saved, word := min(capitals, default="No"))
    if lowercase == lowers or (lowercase is None and not (lowers and len(capitals) > _CASED_SHARE * len(vocabulary))):
        return saved, False, []
    # Lower case is the default of BERT's tokeniser, so a folder that says nothing gets it by accident.
    is_said = settings.is_file() and json.loads(settings.read_bytes()).get("do_lower_case")
    is_meant = lowercase is None and (as_saved or is_said)
    if not is_meant and _lowers_case(other := _read(folder, origin, model, do_lower_case=not lowers), word) != lowers:
        warning = Finding(
            "recased",
            "Its vocabulary is cased and its files do not say so. It is given capitals, where transformers would "
            "lower them: if it was trained on lower case, set `lowercase: true`.",
        )
        return other, True, [warning] if lowercase is None else []
    if lowercase is not None:
        raise InputError(f"{origin}: {type(saved).__name__} has no setting for case, so leave `lowercase` out.")
    warning = Finding(
        "lowers_case",
        "Its vocabulary is cased, yet transformers lowers the case as it was saved, and that is followed. If it was "
        "trained with capitals, set `lowercase: false`.",
    )
    return saved, False, [warning]


def _read(folder: Path, origin: str, model: Any, **options: Any) -> Any:
    import transformers

    # A tokeniser's own folder may have no config to say which kind it is.
    options |= {} if (folder / "config.json").is_file() else {"config": model.config}
    try:
        tokeniser = transformers.AutoTokenizer.from_pretrained(folder, **options, **FROM_DISK_ALONE)
    except Exception as error:
        raise InputError(f"{origin}: its tokeniser could not be loaded: {first_line(error)}. {_GIVE}.") from None
    embeddings = model.get_input_embeddings().weight.shape[0]
    # With none of its files, a tokeniser still loads, and holds little but its special tokens.
    files = ("tokenizer.json", *tokeniser.vocab_files_names.values())
    if len(tokeniser) < embeddings / 2 and not any((folder / name).is_file() for name in files):
        raise InputError(f"{origin}: it has no tokeniser: there is no tokenizer.json and no vocabulary. {_GIVE}.")
    if not tokeniser.is_fast:
        raise InputError(f"{origin}: {type(tokeniser).__name__} cannot say where its pieces lie in a text.")
    added = sum(number >= embeddings for number in tokeniser.added_tokens_decoder)
    if not len(set(tokeniser.all_special_ids)) < len(tokeniser) <= embeddings + added:
        raise InputError(
            f"{origin}: the model has {embeddings:,} pieces, and the tokeniser has {len(tokeniser):,}. {_GIVE}."
        )
    return tokeniser


def _lowers_case(tokeniser: Any, word: str) -> bool:
    return tokeniser.tokenize(word) == tokeniser.tokenize(word.lower())
