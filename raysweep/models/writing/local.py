"""A writer in this process. A faster route serves only for as long as it gives the plain one's scores."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import torch

from raysweep.models.custom.protocol import ModelError
from raysweep.models.pretrained.adapters import merge
from raysweep.models.pretrained.hub import quietly, registered, twin_of, with_attention
from raysweep.models.prompted.loading import LanguageModel
from raysweep.models.prompted.readers import Plain
from raysweep.models.writing import MADE_UP, Asked, Writer
from raysweep.models.writing.forcing import Forced, attention_to, plainly, routes_for

_TOLERANCE = {torch.float32: 2e-3, torch.bfloat16: 0.2}  # nats a token, on average


class LocalWriter(Writer):
    def __init__(self, language: LanguageModel, prompt: str, most_tokens: int) -> None:
        """`most_tokens` is of a reply that it writes."""
        self._language, self._prompt, self._most_tokens = language, prompt, most_tokens
        self._fast = with_attention(merge(twin_of(language.model)), "sdpa")
        self._route, self._longest_tried = 0, 0
        self.question = language.question(prompt, 0)
        with suppress(Exception):  # an architecture may fail in any way at what it does not offer
            self.has_attention = bool(self.attention(MADE_UP[0], MADE_UP[1][0]).any())

    def on(self, device: str) -> Self:
        for model in (self._language.model, self._fast):
            self._language.precision.place(registered(model), device)
        return super().on(device)

    @quietly()
    @torch.no_grad()
    def scores(self, asked: Asked) -> Iterator[tuple[int, list[float]]]:
        return iter([(number, [*map(np.sum, logs)]) for number, logs in self._checked(self._forced(asked)).items()])

    @quietly()
    @torch.no_grad()
    def agrees_with(self, other: Any) -> bool:
        """Whether another copy of its model, or else the same again, scores a made-up statement as it does."""
        forced = self._forced([MADE_UP])
        return self._agree(self._checked(forced)[0][0], next(plainly(other or self._language.model, forced))[1][0])

    def require_room(self, source: str, statements: Sequence[str]) -> None:
        reply = max((len(self._ids(statement)) for statement in statements), default=self._most_tokens)
        if self._language.question(self._prompt, reply).about(source).kept < len(source):
            what = "its longest statement" if statements else f"a reply of {reply:,} tokens (max_new_tokens)"
            raise ModelError(
                f"the source and {what} do not fit in the model's {self._language.length:,} tokens, and a source is "
                "never cut. Raise max_length, or leave this row out"
            )

    @quietly()
    def write(self, source: str) -> tuple[str, bool]:
        ids = Plain(self._fast, []).reply(self.question.about(source).ids, self._most_tokens)
        return self.question.tokeniser.decode(ids, skip_special_tokens=True).strip(), len(ids) < self._most_tokens

    @quietly()
    @torch.no_grad()
    def attention(self, source: str, statement: str) -> np.ndarray:
        prompt = self.question.about(source)
        weights, in_source = attention_to(twin_of(self._fast), prompt.ids, self._ids(statement)), prompt.places >= 0
        return np.bincount(prompt.places[in_source], weights[in_source], len(source))

    def _ids(self, statement: str) -> np.ndarray:
        follows_a_word = self.question.after[-1:].strip() and not self._language.chat
        lead = " " if follows_a_word and not self._fast.config.is_encoder_decoder else ""
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        tokeniser = self.question.tokeniser
        return np.array(tokeniser(lead + statement, **options)["input_ids"] or [tokeniser.unk_token_id or 0])

    def _forced(self, asked: Asked) -> Forced:
        ids = {statement: self._ids(statement) for statement in {one for _, some in asked for one in some}}
        question = self._language.question(self._prompt, max(map(len, ids.values())))
        return [(question.about(source).ids, [ids[one] for one in statements]) for source, statements in asked]

    def _checked(self, forced: Forced) -> dict[int, list[np.ndarray]]:
        """A window or a rescaled position shows only past some length, so a route is tried on each new longest."""
        lengths = [len(prompt) + max(map(len, replies)) for prompt, replies in forced]
        longest, routes = int(np.argmax(lengths)), routes_for(self._fast)
        for route in routes[self._route : -1]:
            try:
                logs = dict(route(twin_of(self._fast), forced))
            except torch.OutOfMemoryError:
                raise
            except Exception:  # a route may fail in any way, and the next is then tried
                logs = {}
            if logs and (lengths[longest] <= self._longest_tried or self._is_right(forced[longest], logs[longest])):
                if len(forced[longest][1]) > 1:  # or nothing lay side by side
                    self._longest_tried = max(self._longest_tried, lengths[longest])
                return logs
            self._route, self._longest_tried = self._route + 1, 0
        return dict(plainly(self._language.model, forced))

    def _is_right(self, forced: tuple[np.ndarray, Sequence[np.ndarray]], logs: list[np.ndarray]) -> bool:
        """The last reply is the one that the others could disturb."""
        prompt, replies = forced
        return self._agree(logs[-1], next(plainly(self._language.model, [(prompt, replies[-1:])]))[1][0])

    def _agree(self, logs: np.ndarray, expected: np.ndarray) -> bool:
        return bool(np.abs(logs - expected).mean() <= _TOLERANCE[self._fast.dtype])
