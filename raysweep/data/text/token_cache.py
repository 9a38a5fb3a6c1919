"""Tokens under `cache/`, found by a note's content, so that tasks and sweeps which share a note share the work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from raysweep._util.hashing import digest
from raysweep.data.text import tokeniser
from raysweep.data.text.cohort import Cohort
from raysweep.errors import StorageError
from raysweep.store.files import Files
from raysweep.store.parts import UNREADABLE, parquet_bytes, read_parquet

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Like `map`, but free to work elsewhere and to answer in any order."""

_PACK_CHARACTERS = 8_000_000


class TokenCache:
    """Notes are kept in packs. A pack's index is written after its tokens, so a half-built one is never found."""

    def __init__(self, files: Files, tokens: str) -> None:
        self._files, self._tokens = files, tokens
        self._folder = f"cache/tokens-{tokeniser.REVISION}" + f"-{tokens}" * (tokens != "paper")

    def index(self) -> pd.DataFrame:
        """By a note's key: its `pack`, its `row` there, and its number of `tokens`."""
        names = set(self._files.names(self._folder))
        packs = [name.removesuffix(".index") for name in sorted(names) if name.endswith(".index")]
        frames = [
            self._read(f"{pack}.index").to_pandas().assign(pack=pack) for pack in packs if f"{pack}.tokens" in names
        ]
        if not frames:
            return pd.DataFrame(columns=["pack", "row", "tokens"])
        return pd.concat(frames).reset_index(names="row").drop_duplicates("key").set_index("key")

    def read(self, pack: str, columns: Sequence[str]) -> pa.Table:
        return self._read(f"{pack}.tokens", columns, read_dictionary=["words.list.element"]).combine_chunks()

    def _read(self, name: str, columns: Sequence[str] | None = None, **options: Any) -> pa.Table:
        try:
            return read_parquet(self._files.read(f"{self._folder}/{name}"), columns, **options)
        except UNREADABLE:
            raise StorageError(
                f"In the results folder, {self._folder}/{name} is damaged. Delete it, and run again."
            ) from None

    def fill(self, cohorts: Iterable[Cohort], mapper: Mapper = map) -> int:
        """Tokenise the cohorts' notes that are not here yet, and return how many those were."""
        known = set(self.index().index)

        def new_notes() -> Iterator[tuple[str, str]]:
            for cohort in cohorts:
                if wanted := set(cohort.notes["key"]) - known:
                    known.update(wanted)
                    yield from cohort.read_texts(wanted)

        before = len(known)
        for pack, tokens, index in mapper(partial(_tokenise_pack, kind=self._tokens), _packs(new_notes())):
            self._files.write(f"{self._folder}/{pack}.tokens", tokens)
            self._files.write(f"{self._folder}/{pack}.index", index)
        return len(known) - before


def _packs(notes: Iterable[tuple[str, str]]) -> Iterator[dict[str, str]]:
    pack, size = {}, 0
    for key, text in notes:
        pack[key] = text
        size += len(text)
        if size >= _PACK_CHARACTERS:
            yield pack
            pack, size = {}, 0
    if pack:
        yield pack


def _tokenise_pack(notes: dict[str, str], kind: str) -> tuple[str, bytes, bytes]:
    tokens = tokeniser.tokenise(list(notes.values()), kind)
    index = pa.table({"key": list(notes), "tokens": tokens["words"].chunk(0).value_lengths()})
    content = parquet_bytes(
        tokens,
        use_dictionary=["words.list.element", "lengths.list.element"],
        column_encoding={"starts.list.element": "DELTA_BINARY_PACKED"},
        dictionary_pagesize_limit=2**28,
    )
    return digest(list(notes))[:20], content, parquet_bytes(index)
