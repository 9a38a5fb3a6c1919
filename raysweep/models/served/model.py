"""A served model and a question, as the audits need them."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

import numpy as np

from raysweep.arrays.corpus import Corpus
from raysweep.models.capabilities import ON_TEXT, Capability
from raysweep.models.custom.protocol import ModelError
from raysweep.models.memory import Memory, key_of
from raysweep.models.on_text import Answers, TextModel
from raysweep.models.prompted.citing import cited
from raysweep.models.prompted.question import ANSWER
from raysweep.models.served.endpoint import TooLong
from raysweep.models.served.server import Changed, Server

_VOUCHED_TOGETHER = 100
_SHORTENING, _HASTE_SECONDS = 0.9, 3
Result = TypeVar("Result")


class ServedModel(TextModel):
    """Its own logits are its answers' log probabilities."""

    def __init__(self, server: Server, request: str, most: int | None, outputs: np.ndarray, *, exclusive: bool) -> None:
        """`request` asks for citations, and `most` is of a note's characters."""
        super().__init__(outputs, exclusive=exclusive)
        self.server, self._most = server, most
        citing = replace(server, top=0, parameters=server.for_words)
        self._requests = [
            replace(citing, prompt=f"{server.prompt}\n\n{request.replace(ANSWER, answer)}") for answer in server.answers
        ]

    @property
    def is_steady(self) -> bool:
        """Words that are steady on made-up notes may not be on a close case."""
        return not self.noise and bool(self.server.top)

    @property
    def capabilities(self) -> Capability:
        return ON_TEXT | Capability.CITE

    def corpus_logits(self, corpus: Corpus, rows: np.ndarray, token_cap: int) -> np.ndarray:
        """A patient's own note is never shortened to fit. The longest goes first, so that a refusal comes at once."""
        texts = [self.spelling.text_of(corpus.document(row)) for row in rows]
        for some in (sorted(texts, key=len)[-1:], texts):
            self._whole(some)
        return super().corpus_logits(corpus, rows, token_cap)

    def score(self, texts: Sequence[str], token_cap: int) -> Iterator[Answers]:
        """A variant may outgrow the context that its note fitted, and then loses its end."""
        return self._scored(texts, lambda text: shortened(self.server.logs, text)[0])

    def is_bounded(self, units: np.ndarray) -> bool:
        """Whether an answer was missing from the reply to this document."""
        return key_of("bounded", self.spelling.text_of(units)) in self.memory

    def cited(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], positive: Sequence[bool], token_cap: int
    ) -> list[np.ndarray]:
        def reply(asked: tuple[str, int]) -> str:
            return shortened(self._requests[asked[1]].reply, asked[0])[0].text

        endpoint = self.server.endpoint
        return cited(self, documents, labels, positive, token_cap, lambda asked: endpoint.side_by_side(reply, asked))

    def _whole(self, texts: Sequence[str]) -> None:
        def logs(note: str) -> tuple[np.ndarray, bool]:
            answered, kept = shortened(self.server.logs, note)
            if kept < len(note):
                raise ModelError(
                    f"a note of {len(note):,} characters is too long for the server. Give it a longer context, or cut "
                    f"notes' ends with max_characters={int(0.8 * kept)}"
                )
            return answered

        self.remembered("logits", texts, lambda new: self._scored([texts[n] for n in new], logs))

    def _scored(self, texts: Sequence[str], logs: Callable[[str], tuple[np.ndarray, bool]]) -> Iterator[Answers]:
        """In sorted order, each text shares the longest start that it can with the one before."""
        order = sorted(range(len(texts)), key=texts.__getitem__)
        for place, (values, is_bounded) in self.server.endpoint.side_by_side(
            logs, [texts[number][: self._most] for number in order]
        ):
            if is_bounded:
                self.memory[key_of("bounded", texts[order[place]])] = np.ones(1)
            yield {order[place]: values}


def shortened(ask: Callable[[str], Result], text: str) -> tuple[Result, int]:
    """With how many of its characters there was room for."""
    while True:
        try:
            return ask(text), len(text)
        except TooLong:
            if not text:
                raise
            text = text[: int(_SHORTENING * len(text))]


class Watched(Protocol):
    def require_unchanged(self) -> None: ...


@dataclass
class Vouched:
    """A memory that keeps answers only once the server has been seen to have the same model after them."""

    kept: Memory
    server: Watched
    _pending: dict[bytes, np.ndarray] = field(default_factory=dict)
    _has_changed: bool = False

    def __contains__(self, key: bytes) -> bool:
        if self._has_changed:  # so that it is sent no more notes
            raise Changed
        return key in self._pending or key in self.kept

    def __getitem__(self, key: bytes) -> np.ndarray:
        return self._pending[key] if key in self._pending else self.kept[key]

    def __setitem__(self, key: bytes, values: np.ndarray) -> None:
        self._pending[key] = values

    def sync(self, *, if_due: bool = False) -> None:
        if if_due and len(self._pending) < _VOUCHED_TOGETHER:
            return
        pending, self._pending = self._pending, {}
        if pending and self._is_vouched():
            for key, values in pending.items():
                self.kept[key] = values
        self.kept.sync(if_due=if_due)

    def _is_vouched(self) -> bool:
        if isinstance(sys.exception(), KeyboardInterrupt):
            return self._in_haste()
        try:
            self.server.require_unchanged()
        except Changed:
            self._has_changed = True
            raise
        return True

    def _in_haste(self) -> bool:
        """A process that is told to stop does not wait long for a server."""
        vouched = threading.Event()

        def ask() -> None:
            with suppress(ModelError):
                self.server.require_unchanged()
                vouched.set()

        threading.Thread(target=ask, daemon=True).start()
        return vouched.wait(_HASTE_SECONDS)
