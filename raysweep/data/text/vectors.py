"""Pretrained word vectors: word2vec as text or binary, GloVe, and fastText."""

import gzip
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from raysweep._util.ids import chained_id, file_digest
from raysweep.arrays.corpus import PADDING, UNKNOWN
from raysweep.data.tables.opening import reading
from raysweep.errors import InputError
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store

_REVISION = 1
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_LONGEST_LINE = 1 << 20


class VectorFile:
    """Files run to several GB, so they are streamed and only the words asked for are kept."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._binary = ".bin" in (suffix.lower() for suffix in path.suffixes)
        with self._open() as stream:
            self._fasttext = stream.read(4) == _FASTTEXT_MAGIC
        if self._fasttext:
            self._fasttext_loader()
        elif next(self._entries(None), None) is None:
            raise InputError(f"{path}: this file holds no vectors.")

    def id_for(self, tokens_id: str) -> str:
        return chained_id("vectors", _REVISION, tokens_id, {"file": self._digest})

    def look_up(self, words: Sequence[str]) -> np.ndarray:
        """(words, size), with NaN rows for missing words. An exact entry beats the first one in another case."""
        wanted = set(words)
        vectors: dict[str, np.ndarray] = {}
        exact = set()
        size = 0
        for word, vector in self._entries(wanted):
            size = len(vector)
            if word.lower() in wanted and word not in exact and (word in wanted or word.lower() not in vectors):
                vectors[word.lower()] = vector
                exact.add(word)
        missing = np.full(size, np.nan)
        return np.array([vectors.get(word, missing) for word in words], dtype=np.float32)

    @cached_property
    def _digest(self) -> str:
        return file_digest(self.path)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with reading(self.path), gzip.open(self.path) if self.path.suffix == ".gz" else self.path.open("rb") as stream:
            yield stream

    def _fasttext_loader(self) -> Any:
        try:
            from gensim.models.fasttext import load_facebook_vectors
        except ImportError:
            raise InputError(
                f"{self.path}: fastText's .bin format needs gensim. Run `pip install gensim`, or use its .vec file."
            ) from None
        return load_facebook_vectors

    def _entries(self, wanted: Collection[str] | None) -> Iterator[tuple[str, np.ndarray]]:
        """The file's first entry, and those whose word in lower case is `wanted`."""
        if self._fasttext:
            with reading(self.path):
                vectors = self._fasttext_loader()(str(self.path))
            yield from zip(vectors.index_to_key, vectors.vectors, strict=True)
            return
        with self._open() as stream:
            entries = self._binary_entries(stream) if self._binary else self._text_entries(stream)
            size = None
            for number, (place, name, numbers) in enumerate(entries):
                word = name.decode(errors="replace")
                if number and word.lower() not in (wanted or ()):
                    continue
                try:
                    vector = np.frombuffer(numbers, "<f4") if self._binary else np.array(numbers.split(), dtype=float)
                except ValueError:
                    if number and len(numbers.split()) > (size or 0):
                        continue  # GloVe has a few entries with spaces in them, which no token can match
                    vector = np.array([np.nan])
                size = size or len(vector)
                if not size or len(vector) != size or not np.isfinite(vector).all():
                    raise InputError(
                        f"{self.path}, {place}: expected a word and {size if number else 'its'} finite numbers. "
                        "Binary word2vec files must be named .bin, and text files must not."
                    )
                yield word, vector

    def _text_entries(self, stream: IO[bytes]) -> Iterator[tuple[str, bytes, bytes]]:
        first = stream.readline(_LONGEST_LINE).removeprefix(b"\xef\xbb\xbf")
        rest = iter(partial(stream.readline, _LONGEST_LINE), b"")
        for number, line in enumerate(chain([b"" if _sizes(first) else first], rest), start=1):
            if len(fields := line.split(maxsplit=1)) > 0:
                yield f"line {number}", fields[0], b"".join(fields[1:])

    def _binary_entries(self, stream: Any) -> Iterator[tuple[str, bytes, bytes]]:
        sizes = _sizes(stream.readline(_LONGEST_LINE))
        if sizes is None:
            raise InputError(f"{self.path}, line 1: a binary word2vec file starts with its word count and its size.")
        count, size = sizes
        held, start = b"", 0
        for number in range(1, count + 1):
            while (space := held.find(b" ", start)) < 0 or space + 1 + 4 * size > len(held):
                more = stream.read(_LONGEST_LINE)
                if not more:
                    raise InputError(f"{self.path}, entry {number:,} of {count:,}: the file is cut off here.")
                held, start = held[start:] + more, 0
            word, start = held[start:space].lstrip(b"\n"), space + 1 + 4 * size
            yield f"entry {number}", word, held[space + 1 : start]


def _sizes(line: bytes) -> tuple[int, int] | None:
    """The word count and the size in a word2vec header."""
    fields = line.split()
    return (int(fields[0]), int(fields[1])) if len(fields) == 2 and all(map(bytes.isdigit, fields)) else None


def store_vectors(store: Store, tasks: list[TaskEntry], file: VectorFile) -> None:
    """One pass over the file serves all the tasks."""
    vocabularies = {
        task.vectors_id: store.table("tokens", task.inputs_id, "vocabulary")["word"].to_pylist()
        for task in tasks
        if task.vectors_id and not store.has("vectors", task.vectors_id)
    }
    if not vocabularies:
        return
    words = sorted({word for vocabulary in vocabularies.values() for word in vocabulary})
    row_of, vectors = {word: row for row, word in enumerate(words)}, file.look_up(words)
    for vectors_id, vocabulary in vocabularies.items():
        chosen = vectors[[row_of[word] for word in vocabulary]]
        chosen[PADDING] = 0
        known = int((~np.isnan(chosen[UNKNOWN + 1 :, 0])).sum())
        record = {"size": chosen.shape[1], "found": known, "words": len(chosen) - UNKNOWN - 1}
        store.put("vectors", vectors_id, record, vectors={"vectors": chosen})
