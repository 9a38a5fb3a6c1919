"""A language model and a question, as the audits need them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import Self

import numpy as np
import torch
from torch import Tensor

from raysweep._util.arrays import as_float64
from raysweep.arrays.corpus import Corpus, Spelling
from raysweep.models.capabilities import Capability, Gradients, Model, Reading
from raysweep.models.memory import Memory, key_of
from raysweep.models.on_text import Answers, TextModel
from raysweep.models.pretrained.hub import Precision, quietly, registered
from raysweep.models.pretrained.tokenisers import Window
from raysweep.models.prompted.citing import cited
from raysweep.models.prompted.question import REPLY_TOKENS, Question, Spelt
from raysweep.models.prompted.readers import Reader
from raysweep.models.sequence.network import Keep, LastLayer
from raysweep.models.sequence.unrolled import Unrolled


class PromptedModel(TextModel):
    """Its own logits are its answers' log probabilities."""

    def __init__(
        self,
        reader: Reader,
        question: Question,
        requests: Sequence[Question],
        outputs: np.ndarray,
        precision: Precision,
        *,
        exclusive: bool,
        capabilities: Capability,
    ) -> None:
        """`requests` ask, for each answer, which sentences it rests on."""
        super().__init__(outputs, exclusive=exclusive)
        self.reader, self.question, self._requests, self._capabilities = reader, question, requests, capabilities
        self._precision = precision

    @property
    def capabilities(self) -> Capability:
        return self._capabilities

    def reading(self, spelling: Spelling, memory: Memory, device: str | None = "cpu") -> Self:
        if device:
            self._precision.place(registered(self.reader.model), device)
        return super().reading(spelling, memory)

    def score(self, texts: Sequence[str], token_cap: int) -> Iterator[Answers]:
        prompts = [self.question.about(text).ids for text in texts]
        return ({number: scores.cpu().numpy()} for number, scores in self.reader.score(prompts, token_cap))

    def corpus_logits(self, corpus: Corpus, rows: np.ndarray, token_cap: int) -> np.ndarray:
        """The pass that scores a note gives its attention too."""
        if Capability.EXPOSE_ATTENTION in self.capabilities:
            self._attention([corpus.document(row) for row in rows])
        return super().corpus_logits(corpus, rows, token_cap)

    def read(
        self, corpus: Corpus, rows: np.ndarray, token_cap: int, *, keep_graph: bool = False
    ) -> Iterator[tuple[Model, list[Reading], Gradients | None]]:
        if Capability.EXPOSE_ATTENTION not in self.capabilities:
            yield from super().read(corpus, rows, token_cap)
            return
        documents = [corpus.document(row) for row in rows]
        parts = zip(documents, self._attention(documents), self.logits_of(documents, token_cap), strict=True)
        readings = [
            Reading.with_specials(units, logits, attention, permuted=partial(self._permuted, units))
            for units, attention, logits in parts
        ]
        yield self, readings, None

    def input_gradients(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int
    ) -> list[np.ndarray]:
        @torch.enable_grad()
        def work(units: np.ndarray, label: int) -> np.ndarray:
            prompt = self._as_window(units)
            embeddings = self.reader.embed(prompt.ids).requires_grad_()
            scores = self.reader.score_embedded(prompt.ids, embeddings)
            (slope,) = torch.autograd.grad(self._log_odds(scores, label), embeddings)
            return prompt.by_unit(as_float64((slope.float() * embeddings.detach()).sum(dim=1)), len(units))

        return self._for_each("gradient", documents, labels, work)

    def relevance(self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int) -> list[np.ndarray]:
        @torch.enable_grad()
        def work(units: np.ndarray, label: int) -> np.ndarray:
            prompt = self._as_window(units)
            logits = {start: row.requires_grad_() for start, row in next_logits(self.reader, prompt.ids).items()}
            pulls = torch.autograd.grad(self._log_odds(answered(self.reader, logits), label), [*logits.values()])
            by_token = _relevance(self.reader, prompt.ids, dict(zip(logits, pulls, strict=True)))
            return prompt.by_unit(as_float64(by_token), len(units))

        return self._for_each("relevance", documents, labels, work)

    def _log_odds(self, scores: torch.Tensor, label: int) -> torch.Tensor:
        return self.link.log_odds(scores @ scores.new_tensor(self.outputs))[label]

    def _permuted(self, units: np.ndarray, orders: np.ndarray) -> np.ndarray:
        def work(_: list[int]) -> Iterator[Answers]:
            prompt = self._as_window(units)
            yield {0: _scores_permuted(self.reader, prompt.ids, prompt.owners, orders).cpu().numpy().ravel()}

        (scores,) = self.remembered("permuted", [repr((orders.tolist(), self.spelling.unit_texts(units)))], work)
        return scores.reshape(len(orders), -1) @ self.outputs

    @quietly()
    def cited(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], positive: Sequence[bool], token_cap: int
    ) -> list[np.ndarray]:
        def reply(note: str, answer: int) -> str:
            request = self._requests[answer]
            ids = self.reader.reply(request.about(note).ids, REPLY_TOKENS)
            return request.tokeniser.decode(ids, skip_special_tokens=True)

        return cited(self, documents, labels, positive, token_cap, lambda asked: enumerate(starmap(reply, asked)))

    def _attention(self, documents: Sequence[np.ndarray]) -> list[np.ndarray]:
        def work(units: np.ndarray, _: int) -> np.ndarray:
            prompt, text = self._as_window(units), self.spelling.text_of(units)
            scores, attention = self.reader.attend(prompt.ids)
            if key_of("logits", text) not in self.memory:
                self.memory[key_of("logits", text)] = scores.cpu().numpy()
            return prompt.by_unit(as_float64(attention), len(units))

        return self._for_each("attention", documents, [0] * len(documents), work)

    def _for_each(
        self,
        kind: str,
        documents: Sequence[np.ndarray],
        numbers: Sequence[int],
        work: Callable[[np.ndarray, int], np.ndarray],
    ) -> list[np.ndarray]:
        """A value for each unit, remembered by the document's units and its number."""
        keys = self.keys_of(documents, numbers)
        return self.remembered(
            kind, keys, lambda new: ({place: work(documents[n], numbers[n])} for place, n in enumerate(new))
        )

    def _as_window(self, units: np.ndarray) -> Window:
        """A document's prompt. The question's tokens and the template's belong to no unit."""
        prompt = self.question.about(self.spelling.text_of(units))
        return Window(prompt.ids, np.searchsorted(self.unit_starts(units), prompt.places, "right") - 1)


@torch.no_grad()
def next_logits(reader: Reader, ids: np.ndarray, *, skip_first: bool = False) -> dict[Spelt, Tensor]:
    """After the prompt and each start of an answer."""
    starts = sorted({stem[:end] for stem in reader.stems for end in range(int(skip_first), len(stem) + 1)})
    return {start: Unrolled(reader.model, "end").run([_followed(ids, start)]).logits[0] for start in starts}


def answered(reader: Reader, logits: dict[Spelt, Tensor]) -> Tensor:
    return reader.answered(
        {stem: torch.stack([logits[stem[:end]] for end in range(len(stem) + 1)]) for stem in reader.stems}
    )


@torch.enable_grad()
def _relevance(reader: Reader, ids: np.ndarray, pulls: dict[Spelt, Tensor]) -> Tensor:
    """Each of the prompt's tokens', given a target's slope in each of `next_logits`. One graph is held at a time."""
    network, total = Unrolled(reader.model, "end"), torch.zeros(len(ids), device=reader.model.device)
    for start, pull in pulls.items():
        embeddings = network.embed(whole := _followed(ids, start)).requires_grad_()
        (slope,) = torch.autograd.grad(network.run([whole], embeddings, lrp=True).logits[0], embeddings, pull)
        total += (slope.float() * embeddings.detach()).sum(dim=1)[: len(ids)]
    return total


@torch.no_grad()
def _scores_permuted(reader: Reader, ids: np.ndarray, owners: np.ndarray, orders: np.ndarray) -> Tensor:
    """(orders, answers). The last layer's attention as the answer begins bears on no later token."""
    done, later = Unrolled(reader.model, "end").run([ids], keep=Keep.LAST), next_logits(reader, ids, skip_first=True)
    firsts = LastLayer(done.attention[0][0][0], owners, done.resumed[0]).permuted(orders)
    return torch.stack([answered(reader, later | {(): first}) for first in firsts])


def _followed(ids: np.ndarray, start: Spelt) -> np.ndarray:
    return np.array([*ids, *start])
