"""Every kind of network on synthetic data, on a CPU core and on a GPU: do they agree, and which is faster?"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from raysweep.arrays.corpus import CPU_TOKEN_CAP, TRANSFORMER_MEMORY, Corpus
from raysweep.arrays.grid import Grid, Preparation
from raysweep.arrays.stays import Stays
from raysweep.audit.calibration import Lines
from raysweep.audit.explain import Target, explain
from raysweep.audit.methods import METHODS
from raysweep.models.devices import gpu_token_cap, is_native
from raysweep.models.fitting import denormals_flushed, seeded
from raysweep.models.hourly import SERIES_ENCODERS
from raysweep.models.hourly.network import SeriesNetwork
from raysweep.models.pooled import Architecture
from raysweep.models.pooled.classifier import Classifier
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
from raysweep.models.pretrained.encoder import Transformer
from raysweep.temporal import CELLS
from raysweep.temporal.autoencoder import Autoencoder, Design
from raysweep.temporal.evaluation import embed
from raysweep.temporal.training import AutoencoderFit, AutoencoderSettings

FINE_TUNED, FROZEN = "notes: fine-tuned", "notes: frozen"
MODELS = [f"notes: {name}" for name in ENCODERS]
if find_spec("transformers"):
    MODELS += [FINE_TUNED, FROZEN]
MODELS += [f"series: {name}" for name in SERIES_ENCODERS] + [f"embedding: {name}" for name in CELLS]

TOLERANCES = {"outputs": 1e-4, "gradients": 2e-3, "explanations": 2e-3}
"""Of the length of a difference, over that of the CPU's values. TensorFloat-32 would exceed the first."""
_IN_BFLOAT16 = 0.05
_WORDS, _HOURS, _VARIABLES, _HELD_OUT = 5000, 48, 34, 4
_EXPLAINED_BY = "attention", "contribution", "gradient", "integrated"
_LEAST_SECONDS = 1.0


@dataclass(frozen=True)
class Sizes:
    """The sweep's defaults, a MiniLM, and notes as long as pathology reports."""

    batch: int = 32
    batches: int = 1
    tokens: int = 800
    hidden: int = 256
    transformer_hidden: int = 384
    transformer_layers: int = 6
    transformer_tokens: int = 250


@dataclass(frozen=True)
class Comparison:
    model: str
    differences: dict[str, float]
    tolerances: dict[str, float]
    seconds: dict[str, tuple[float, float]]
    """Of a step of `training`, and of `explaining`: on one core, and on the GPU."""

    @property
    def agrees(self) -> bool:
        return all(difference <= self.tolerances[name] for name, difference in self.differences.items())


def compare(device: str, sizes: Sizes | None = None) -> Iterator[Comparison]:
    """Both sides start from the same weights."""
    for name in MODELS:
        (on_cpu, slow), (on_gpu, quick) = (_measured(fit_of(name, side, sizes or Sizes())) for side in ("cpu", device))
        differences = {
            key: float(np.linalg.norm(on_gpu[key] - on_cpu[key]) / np.linalg.norm(on_cpu[key])) for key in on_cpu
        }
        halved = name == FINE_TUNED and device != "cpu" and is_native(device)
        tolerances = TOLERANCES | ({"gradients": _IN_BFLOAT16} if halved else {})
        yield Comparison(name, differences, tolerances, {key: (slow[key], quick[key]) for key in slow})


@denormals_flushed()
def _measured(fit: Any) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    model, rows = fit.model, np.arange(fit.settings.batch_size)
    if isinstance(fit, AutoencoderFit):
        values, seconds = {"outputs": embed(model, _stays(_HELD_OUT))}, {}
    else:
        corpus, cap, test = fit.corpus, fit.token_cap.tokens, fit.corpus.rows("test")
        methods = [name for name in _EXPLAINED_BY if METHODS[name].needs in model.capabilities]
        trained = [weights for weights in model.parameters() if weights.requires_grad]
        target = Target(0, Lines.fit(np.array([-1.0, 1.0]), np.array([0, 1])), methods)
        model.requires_grad_(False)

        def scores() -> np.ndarray:
            explained = explain(model, corpus, test, [target], {"integration_steps": 8, "seed": 0}, cap)
            in_order = sorted(explained, key=lambda each: each.row)
            return np.concatenate([by_unit for each in in_order for by_unit in each.scores.values()])

        values = {"outputs": model.corpus_logits(corpus, rows, cap), "explanations": scores()}
        seconds = {"explaining": _seconds(scores)}
        for weights in trained:
            weights.requires_grad_(True)
    fit.accumulate_gradients(rows)
    gradients = [weights.grad.flatten() for weights in model.parameters() if weights.grad is not None]
    values["gradients"] = torch.cat(gradients).cpu().numpy()
    fit.step()
    return values, {"training": _seconds(lambda: (fit.accumulate_gradients(rows), fit.step()))} | seconds


def _seconds(work: Callable[[], object]) -> float:
    runs, started = 0, time.perf_counter()
    while not runs or time.perf_counter() - started < _LEAST_SECONDS:
        work()
        runs += 1
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / runs


@seeded(0)
def fit_of(name: str, device: str, sizes: Sizes) -> Any:
    """One of MODELS, ready to train."""
    (family, kind), training = name.split(": "), sizes.batch * sizes.batches
    if family == "embedding":
        model: Any = Autoencoder(Design(variables=_VARIABLES, dimensions=16, cell=kind)).to(device)
        settings = AutoencoderSettings(epochs=1, batch_size=sizes.batch, learning_rate=1e-3, recipe="plain")
        return AutoencoderFit(model, _stays(training), _stays(_HELD_OUT), settings, strength=1, membership=None, seed=0)
    splits = np.repeat([0, 1, 2], [training, _HELD_OUT, _HELD_OUT])
    cap = CPU_TOKEN_CAP if device == "cpu" else gpu_token_cap(1)
    labels = np.arange(len(splits))[:, None] % 2
    shape: dict[str, Any] = {"encoder": kind, "attention": "additive", "labels": 1}
    if family == "series":
        values = _stays(len(splits)).values.reshape(-1, _HOURS, _VARIABLES)
        corpus: Any = Grid.of(values, values[:, 0, :2], labels, splits)
        architecture = Architecture(**shape, vocabulary_size=0, hidden_size=sizes.hidden // 4)
        model = SeriesNetwork(architecture, corpus, Preparation.fit(corpus))
    elif name in (FINE_TUNED, FROZEN):
        corpus, cap = _notes(sizes.transformer_tokens, labels, splits), cap // TRANSFORMER_MEMORY
        architecture = Architecture(**shape, vocabulary_size=_WORDS, hidden_size=sizes.transformer_hidden)
        model = Classifier(architecture, _transformer(sizes, name == FROZEN))
    else:
        corpus = _notes(sizes.tokens, labels, splits)
        model = Classifier(Architecture(**shape, vocabulary_size=_WORDS, hidden_size=sizes.hidden))
    return ClassifierFit(model.to(device), corpus, TrainingSettings(batch_size=sizes.batch), seed=0, token_cap=cap)


def _notes(tokens: int, labels: np.ndarray, splits: np.ndarray) -> Corpus:
    rng = np.random.default_rng(0)
    lengths = rng.integers(3 * tokens // 4, 5 * tokens // 4, len(splits))
    ids = (_WORDS ** rng.uniform(0.2, 1, lengths.sum())).astype(int)  # by Zipf's law
    return Corpus(ids, np.cumsum([0, *lengths]), labels, splits, np.ones(_WORDS, bool))


def _stays(count: int) -> Stays:
    values = np.random.default_rng(0).normal(size=(count * _HOURS, _VARIABLES)).astype(np.float32)
    return Stays(values, np.arange(count + 1) * _HOURS, np.zeros(len(values)))


def _transformer(sizes: Sizes, frozen: bool) -> Transformer:
    import transformers

    config = transformers.BertConfig(
        vocab_size=_WORDS,
        hidden_size=sizes.transformer_hidden,
        intermediate_size=4 * sizes.transformer_hidden,
        num_attention_heads=max(1, sizes.transformer_hidden // 32),
        num_hidden_layers=sizes.transformer_layers,
        attn_implementation="eager",
    )
    return Transformer(transformers.BertModel(config), opening=[2], closing=[3], window=128, frozen=frozen)
