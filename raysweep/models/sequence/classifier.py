"""A sequence classifier as the audits need it. Its units are words, each the sum of its pieces."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysweep.arrays.corpus import Corpus, Spelling
from raysweep.models.capabilities import Capability, Differentiable, Gradients, Model, Reading
from raysweep.models.link import link_for
from raysweep.models.pretrained.hub import Precision, registered
from raysweep.models.pretrained.tokenisers import SPECIAL, Framing, Window
from raysweep.models.sequence.network import Keep, LastLayer, Network, in_passes
from raysweep.models.sequence.unrolled import Unrolled

_BACKWARD_MEMORY = 2  # how many times as much a pass holds if it is to be differentiated


@dataclass(frozen=True)
class _Aim:
    """One gradient that is wanted: of a label's log odds, with the units' embeddings scaled from a baseline."""

    units: np.ndarray
    label: int
    scale: float = 1


@dataclass(frozen=True)
class _Seen:
    window: Window
    logits: Tensor
    attention: np.ndarray  # (pieces,), from the positions that the head reads, over all heads
    last_layer: LastLayer | Any


class SequenceClassifier(Model, Differentiable):
    spelling: Spelling

    def __init__(
        self,
        network: Network,
        framing: Framing,
        outputs: np.ndarray,
        precision: Precision,
        *,
        exclusive: bool,
        mask_id: int | None,
        capabilities: Capability,
    ) -> None:
        """`outputs` is (the network's logits, labels): how much of each goes into each label's."""
        self.network, self.framing, self._outputs = network, framing, torch.tensor(outputs, dtype=torch.float64)
        self.labels, self.link, self._exclusive = outputs.shape[1], link_for(exclusive=exclusive), exclusive
        self._mask_id, self._capabilities, self._precision = mask_id, capabilities, precision
        # Both last for one batch of documents.
        self._scored: dict[bytes, np.ndarray] = {}
        self._traces: dict[tuple[bytes, int], dict[str, np.ndarray]] = {}

    def reading(self, spelling: Spelling, device: str | None = "cpu") -> "SequenceClassifier":
        if device:
            self._precision.place(registered(self.network.model), device)
        reader = copy(self)
        reader.spelling, reader._scored, reader._traces = spelling, {}, {}
        return reader

    @property
    def capabilities(self) -> Capability:
        return self._capabilities

    @property
    def has_mask(self) -> bool:
        return self._mask_id is not None

    @torch.no_grad()
    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        windows = [self._windows(units) for units in documents]
        keys = [[hashlib.sha256(window.ids.tobytes()).digest() for window in document] for document in windows]
        pairs = zip(chain(*keys), chain(*windows), strict=True)
        unscored = {key: window.ids for key, window in pairs if key not in self._scored}
        new, sequences = list(unscored), list(unscored.values())
        for group in self._passes(sequences, token_cap):
            logits = self._labelled(self.network.run([sequences[n] for n in group]).logits).numpy()
            self._scored |= {new[n]: row for n, row in zip(group, logits, strict=True)}
        by_window = (torch.from_numpy(np.array([self._scored[key] for key in document])) for document in keys)
        return np.array([pooled.numpy() for pooled in map(self._pool, by_window, windows)]).reshape(-1, self.labels)

    def corpus_logits(self, corpus: Corpus, rows: np.ndarray, token_cap: int) -> np.ndarray:
        logits = np.empty((len(rows), self.labels))
        for group in corpus.groups(rows, token_cap):
            logits[group] = super().corpus_logits(corpus, rows[group], token_cap)
            self._scored.clear()
        return logits

    def read(
        self, corpus: Corpus, rows: np.ndarray, token_cap: int, *, keep_graph: bool = False
    ) -> Iterator[tuple[Model, list[Reading], Gradients | None]]:
        self._scored.clear()
        self._traces.clear()
        if Capability.EXPOSE_ATTENTION not in self.capabilities:
            yield from super().read(corpus, rows, token_cap)
            return
        documents = [corpus.document(row) for row in rows]
        windows = [self._windows(units) for units in documents]
        seen = iter(self._last_layers(list(chain(*windows)), token_cap))
        pairs = zip(documents, windows, strict=True)
        yield self, [self._reading(units, list(islice(seen, len(its_windows)))) for units, its_windows in pairs], None

    def scaled_gradients(
        self,
        documents: Sequence[np.ndarray],
        labels: Sequence[int],
        scales: np.ndarray,
        token_cap: int,
        *,
        from_mask: bool = False,
    ) -> list[np.ndarray]:
        if np.array_equal(scales, [1]) and not from_mask:
            return [trace["gradient"][None] for trace in self._traced(documents, labels, token_cap)]
        aims = [_Aim(*pair, scale) for pair in zip(documents, labels, strict=True) for scale in scales]
        traces = iter(self._backward(aims, token_cap, from_mask=from_mask))
        return [np.array([trace["gradient"] for trace in islice(traces, len(scales))]) for _ in documents]

    def gradient_norms(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int
    ) -> list[np.ndarray]:
        """A word's is its pieces' mean under attention, so that attention × this is the sum of their products."""
        return [trace["norm"] / trace["attention"].clip(1e-300) for trace in self._traced(documents, labels, token_cap)]

    def rollout(self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int) -> list[np.ndarray]:
        return [trace["rollout"] for trace in self._traced(documents, labels, token_cap)]

    def gradient_rollout(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], positive: Sequence[bool], token_cap: int
    ) -> list[np.ndarray]:
        pairs = zip(self._traced(documents, labels, token_cap), positive, strict=True)
        return [trace["for" if is_positive else "against"] for trace, is_positive in pairs]

    def relevance(self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int) -> list[np.ndarray]:
        aims = [_Aim(*pair) for pair in zip(documents, labels, strict=True)]
        return [trace["gradient"] for trace in self._backward(aims, token_cap, lrp=True)]

    def _windows(self, units: np.ndarray) -> list[Window]:
        return self.framing.windows(*self.spelling.spell(units))

    def _labelled(self, logits: Tensor) -> Tensor:
        return logits.cpu().double() @ self._outputs

    def _pool(self, logits: Tensor, windows: Sequence[Window]) -> Tensor:
        return self.framing.pool(logits, windows, exclusive=self._exclusive)

    def _passes(self, sequences: Sequence[np.ndarray], token_cap: int, keep: Keep = Keep.NONE) -> Iterator[np.ndarray]:
        has_matrices = not isinstance(self.network, Unrolled) or (keep == Keep.LAST and self.network.readout == "all")
        return in_passes(sequences, token_cap, matrices=keep == Keep.ALL or has_matrices)

    @torch.no_grad()
    def _last_layers(self, windows: Sequence[Window], token_cap: int) -> list[_Seen]:
        seen: dict[int, _Seen] = {}
        for group in self._passes([window.ids for window in windows], token_cap, Keep.LAST):
            done = self.network.run([windows[n].ids for n in group], keep=Keep.LAST)
            for place, (n, heads) in enumerate(zip(group, chain(*(run[-1] for run in done.attention)), strict=True)):
                mean = heads.mean(dim=0, dtype=torch.float32)
                attention = (
                    mean[0] if len(mean) == 1 else mean.new_tensor(self.network.read_from(windows[n].ids)) @ mean
                )
                layer = LastLayer(heads, windows[n].owners, done.resumed[place]) if done.resumed else None
                seen[n] = _Seen(windows[n], self._labelled(done.logits[place]), attention.cpu().numpy(), layer)
        return [seen[n] for n in range(len(windows))]

    def _reading(self, units: np.ndarray, layers: Sequence[_Seen]) -> Reading:
        logits, windows = torch.stack([layer.logits for layer in layers]), [layer.window for layer in layers]
        pairs = zip(self.framing.shares(logits, windows, exclusive=self._exclusive), layers, strict=True)
        on_words = np.sum([share * seen.window.by_unit(seen.attention, len(units)) for share, seen in pairs], 0)

        def permuted(orders: np.ndarray) -> np.ndarray:
            by_window = [self._labelled(seen.last_layer.permuted(orders)) for seen in layers]
            return self._pool(torch.stack(by_window, dim=1), windows).numpy()

        return Reading.with_specials(units, self._pool(logits, windows).numpy(), on_words, permuted=permuted)

    def _traced(
        self, documents: Sequence[np.ndarray], labels: Sequence[int], token_cap: int
    ) -> list[dict[str, np.ndarray]]:
        """All that one backward pass gives, kept for the methods that share it."""
        keys = [(units.tobytes(), label) for units, label in zip(documents, labels, strict=True)]
        new = {key: _Aim(units, key[1]) for key, units in zip(keys, documents, strict=True) if key not in self._traces}
        keep = Keep.ALL if Capability.SELF_ATTENTION in self.capabilities else Keep.NONE
        self._traces |= dict(zip(new, self._backward(list(new.values()), token_cap, keep=keep), strict=True))
        return [self._traces[key] for key in keys]

    @torch.enable_grad()
    def _backward(
        self,
        aims: Sequence[_Aim],
        token_cap: int,
        *,
        from_mask: bool = False,
        keep: Keep = Keep.NONE,
        lrp: bool = False,
    ) -> list[dict[str, np.ndarray]]:
        """For each aim, its values by unit: `gradient`, `norm` and `attention`, and more if attention is kept."""
        by_unit: list[dict[str, Any]] = [defaultdict(partial(np.zeros, len(aim.units))) for aim in aims]
        work = list(self._pulls(aims, token_cap, from_mask))
        for group in self._passes([window.ids for _, window, _ in work], token_cap // _BACKWARD_MEMORY, keep):
            numbers, windows, pulls = zip(*(work[n] for n in group), strict=True)
            inputs, offsets = self._scaled(windows, [aims[n].scale for n in numbers], from_mask)
            done = self.network.run([window.ids for window in windows], inputs.requires_grad_(), keep, lrp)
            logits = self._labelled(done.logits)
            targets = zip(numbers, pulls, logits, self.link.log_odds(logits), strict=True)
            total: Any = sum(odds[aims[n].label] if pull is None else pull @ row for n, pull, row, odds in targets)
            (slopes,) = torch.autograd.grad(total, inputs)
            products = (slopes.float() * offsets).split([len(window.ids) for window in windows])
            by_piece = [
                {"gradient": product.sum(1), "norm": product.norm(dim=1), "attention": product.new_ones(len(product))}
                for product in products
            ]
            if keep == Keep.ALL:
                traced = chain(*(trace.by_sequence() for trace in done.traces))
                for figures, rows in zip(by_piece, traced, strict=True):
                    figures |= rows
                    figures["norm"] = figures["norm"] * figures["attention"]
            for number, window, figures in zip(numbers, windows, by_piece, strict=True):
                for name, values in figures.items():
                    by_unit[number][name] += window.by_unit(values.cpu().numpy(), len(aims[number].units))
        return by_unit

    def _pulls(
        self, aims: Sequence[_Aim], token_cap: int, from_mask: bool
    ) -> Iterator[tuple[int, Window, Tensor | None]]:
        """Each aim's windows, with the slope of its log odds in their logits where there are several.

        Working that out first lets each window be differentiated apart, so memory does not grow with a document.
        """
        for number, aim in enumerate(aims):
            if len(windows := self._windows(aim.units)) == 1:
                yield number, windows[0], None
                continue
            logits = torch.zeros(len(windows), self.labels, dtype=torch.float64)
            is_linear = self.framing.long_notes == "mean" and not self._exclusive
            for group in () if is_linear else self._passes([window.ids for window in windows], token_cap):
                inputs, _ = self._scaled([windows[n] for n in group], [aim.scale] * len(group), from_mask)
                logits[group] = self._labelled(self.network.run([windows[n].ids for n in group], inputs).logits)
            (pulls,) = torch.autograd.grad(
                self.link.log_odds(self._pool(logits.requires_grad_(), windows))[aim.label], logits
            )
            yield from ((number, window, pull) for window, pull in zip(windows, pulls, strict=True) if pull.any())

    def _scaled(self, windows: Sequence[Window], scales: Sequence[float], from_mask: bool) -> tuple[Tensor, Tensor]:
        """The pieces' embeddings on their way from the baseline, and the whole way. Special tokens do not move."""
        embeddings = self.network.embed(np.concatenate([window.ids for window in windows]))
        offsets = embeddings - self.network.embed(np.array([self._mask_id])) if from_mask else embeddings
        left = [(1 - scale) * (window.owners != SPECIAL) for window, scale in zip(windows, scales, strict=True)]
        return embeddings - embeddings.new_tensor(np.concatenate(left))[:, None] * offsets, offsets
