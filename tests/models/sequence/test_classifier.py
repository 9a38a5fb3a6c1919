"""Every architecture, against its own forward method, Captum, LXT and cases worked by hand."""

import pickle
import re
from functools import cache

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax

from analysis.bench.usual_classifier import Usual, by_word
from raysweep.arrays.corpus import Spelling
from raysweep.audit.documents import Extras
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.models.capabilities import Capability
from raysweep.models.sequence import layouts
from raysweep.models.sequence.layouts import LAYOUTS
from raysweep.models.sequence.loading import open_classifier
from raysweep.models.sequence.network import Network, Trace
from raysweep.models.sequence.unrolled import Unrolled
from tests.classifiers import ARCHITECTURES, DECODERS, OTHERS, TEXTS, save_classifier, saved_in, transformers
from tests.helpers import held_out
from tests.lxt import patch_with_lxt

SHORT = [" ".join(text.split()[:count]) for text, count in zip(TEXTS, (7, 1, 12, 7), strict=False)]
SETTINGS = {"integration_steps": 6, "slow_leave_one_out": True}


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda kind, **changes: save_classifier(tmp_path_factory.mktemp(kind), kind, **changes))


class Case:
    """A classifier and some texts, whose words are what spaces divide."""

    def __init__(self, folder, texts=SHORT, **options):
        self.opened, self.texts = open_classifier(saved_in(folder), "model", **options), texts
        self.tokeniser, self.classes = self.opened.tokeniser.own, len(self.opened.names)
        self.own = transformers.AutoModelForSequenceClassification.from_pretrained(folder, attn_implementation="eager")
        runs, self.documents = [], []
        for text, pieces in zip(texts, self.opened.tokeniser.pieces(texts), strict=True):
            pieces = pieces[self.opened.framing.seen]
            owners = np.searchsorted([word.end() for word in re.finditer(r"\S+", text)], pieces[:, 1], "right")
            self.documents.append(len(runs) + np.arange(owners[-1] + 1))
            runs += [pieces[owners == word, 0] for word in range(owners[-1] + 1)]
        outputs = np.eye(self.classes) if self.classes > 2 else np.array([[-1.0], [1.0]])
        route = self.opened.route_for(texts)
        self.model = self.opened.model(route, outputs, exclusive=self.classes > 2).reading(Spelling.of(runs))
        self.usual = Usual(self.own, lambda logits: logits[:, -1] - logits[:, :-1].logsumexp(1))

    def read(self, rows=None, cap=500):
        rows = np.arange(len(self.texts)) if rows is None else np.array(rows)
        ((_, readings, _),) = self.model.read(held_out(self.documents), rows, cap)
        return [*map(Extras().document, readings, rows.tolist())]

    def scores(self, name, rows=None, cap=500):
        pairs = [(document, self.model.labels - 1) for document in self.read(rows, cap)]
        return METHODS[name].scores(Sample(self.model, pairs, SETTINGS, cap))

    def tensors(self, row):
        (window,) = self.model.framing.windows(*self.model.spelling.spell(self.documents[row]))
        assert window.ids.tolist() == self.tokeniser(self.texts[row], truncation=True)["input_ids"]
        return torch.tensor(window.ids), torch.tensor(window.owners)


def close(wanted, tolerance=2e-4):
    wanted = np.asarray(wanted).astype(float)
    return pytest.approx(wanted, abs=tolerance * np.abs(wanted).max() + 1e-6)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_scores_are_the_pipelines_for_any_text(folder_of, kind):
    texts = [*SHORT, TEXTS[0] * 9, "clear [SEP] <pad> </s> chest [MASK] <|endoftext|>"]
    case = Case(folder_of(kind), texts)
    assert isinstance(case.model.network, Unrolled) == (kind in LAYOUTS)
    pipeline = transformers.pipeline("text-classification", case.own, tokenizer=case.tokeniser, device="cpu")
    found = pipeline(texts, top_k=None, truncation=True)
    wanted = [next(one["score"] for one in scores if one["label"] == "LABEL_1") for scores in found]
    assert np.ptp(wanted) > 0.01
    model = pickle.loads(pickle.dumps(case.model))
    for logits in (model.logits_of(case.documents, 60), np.array([document.logits for document in case.read()])):
        assert model.link(logits)[:, 0] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "modernbert", "gpt2", "mistral", *OTHERS])
def test_the_methods_equal_captums_and_their_papers_matrices(folder_of, kind, classes):
    case = Case(folder_of(kind, num_labels=classes))
    found = {
        name: case.scores(name)
        for name in ("attention", "gradient", "attingrad", "rollout", "chefer", "integrated", "loo")
    }
    for row in (0, 2):
        (ids, owners), usual = case.tensors(row), case.usual
        sign = 1 if usual.score(ids[None]) >= 0 else -1
        wanted, gradient = usual.through_attention(ids, -(kind in DECODERS), sign), usual.products(ids)
        on_words = wanted["attention"][owners >= 0].sum()
        assert case.read([row])[0].special_attention == pytest.approx(1 - on_words.item(), abs=1e-5)
        wanted["attention"] = wanted["attention"] / on_words
        wanted |= {"gradient": gradient.sum(1), "attingrad": wanted["attention"] * gradient.norm(dim=1)}
        wanted["integrated"] = usual.integrated(ids, owners, case.tokeniser.mask_token_id, 6)
        assert owners.max() + 1 < (owners >= 0).sum()
        for name, values in wanted.items():
            assert found[name][row] == close(by_word(values, owners)), name
        assert found["loo"][row] == close(usual.ablated(ids, owners))


def test_rollout_and_chefer_equal_a_case_worked_by_hand():
    first = torch.tensor([[[1.0, 0], [0.5, 0.5]], [[0, 1], [0.5, 0.5]]])  # (heads, queries, keys)
    second = torch.tensor([[[0.2, 0.8], [1, 0]], [[0.2, 0.8], [0, 1]]])
    slopes = [
        torch.tensor([[[2.0, 9], [4, -4]], [[9, -2], [4, 0]]]),
        torch.tensor([[[5.0, 1], [7, 7]], [[-5, 4], [7, 7]]]),
    ]
    # Rollout: (0.6, 0.4) × ((0.75, 0.25), (0.25, 0.75)). For: (1.5, 2) × ((2, 0), (2, 1)).
    # Against: (1.5, 0) × ((1, 1), (0, 2)).
    wanted = {"attention": [0.2, 0.8], "rollout": [0.55, 0.45], "for": [7, 2], "against": [1.5, 1.5]}
    for rows in (slice(None), slice(1)):
        trace = Trace(torch.tensor([[1.0, 0]]))
        trace.add(second[None, :, rows], slopes[1][None, :, rows])
        trace.add(first[None], slopes[0][None])
        (found,) = trace.by_sequence()
        for name, values in wanted.items():
            assert found[name].tolist() == pytest.approx(values), name


@pytest.mark.parametrize(
    ("kind", "changes"),
    [(kind, {}) for kind in ("gpt2", "llama", "mistral", "qwen2", "qwen3", "modernbert")]
    + [("modernbert", {"classifier_pooling": "mean"})],
)
def test_lrp_equals_lxts(folder_of, kind, changes, monkeypatch):
    case = Case(folder_of(kind, **changes))
    found, (ids, owners) = case.scores("lrp")[2], case.tensors(2)
    assert found != close(by_word(case.usual.products(ids).sum(1), owners), 0.1)
    patch_with_lxt(kind, monkeypatch)
    assert found == close(by_word(case.usual.products(ids).sum(1), owners))


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta"])
def test_an_encoders_lrp_equals_its_own_forward_method_under_the_rules(folder_of, kind):
    case = Case(folder_of(kind))
    found, (ids, owners) = case.scores("lrp")[2], case.tensors(2)

    class Rules(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            output, states = function(*arguments, **keywords or {}), arguments[0] if arguments else None
            if (name := getattr(function, "__name__", "")) == "layer_norm":
                sd = (states.var(-1, correction=0, keepdim=True) + keywords["eps"]).sqrt().detach()
                return (states - states.mean(-1, keepdim=True)) / sd * keywords["weight"] + keywords["bias"]
            if name in ("gelu", "tanh", "relu"):
                return states * (output / states).detach()
            return (output + output.detach()) / 2 if name == "matmul" else output

    with Rules():
        assert found == close(by_word(case.usual.products(ids).sum(1), owners))


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_no_score_depends_on_its_neighbours_or_on_the_cap(folder_of, kind):
    case = Case(folder_of(kind))
    names = [name for name, method in METHODS.items() if method.needs in case.model.capabilities]
    assert ("lrp" in names, "chefer" in names) == (kind in LAYOUTS, True)
    for name in names:
        together = case.scores(name)
        for row in (1, 3):
            assert case.scores(name, [row], cap=16)[0] == close(together[row]), name


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_either_library_of_products_gives_the_same(folder_of, kind, monkeypatch):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    case, found = Case(folder_of(kind)), []
    for preferred in (False, True):
        monkeypatch.setattr(layouts, "prefers_onednn", lambda preferred=preferred: preferred)
        permuted = case.read()[0].logits_permuted(np.arange(7)[None, ::-1])[0]
        found.append(np.concatenate([*case.scores("integrated"), *case.scores("loo"), permuted]))
    assert found[1] == close(found[0])


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "modernbert", "gpt2", "llama", "qwen3"])
def test_permuting_moves_words_attention_in_the_last_layer_alone(folder_of, kind):
    case = Case(folder_of(kind))
    (ids, owners), document, order = case.tensors(2), case.read()[2], np.random.default_rng(0).permutation(12)
    position, calls = -(kind in DECODERS), []

    class Shuffled(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            output = function(*arguments, **keywords or {})
            if getattr(function, "__name__", "") == "softmax" and calls.append(1) is None and len(calls) == 2:
                row = output[0, :, position].clamp(min=1e-30)  # a sliding window leaves some at 0
                for word, source in enumerate(order):
                    parts = row[:, owners == word] / row[:, owners == word].sum(1, True)
                    output[0, :, position, owners == word] = parts * row[:, owners == source].sum(1, True)
            return output

    with torch.no_grad(), Shuffled():
        wanted = case.usual.score(ids[None]).item()
    found = document.logits_permuted(np.array([order, np.arange(12)]))[:, 0]
    assert found == pytest.approx([wanted, document.logits[0]], abs=1e-4)
    assert abs(found[0] - found[1]) > 1e-3


@pytest.mark.parametrize(("classes", "stride"), [(2, 0), (3, 0), (2, 4)])
@pytest.mark.parametrize("pooling", ["mean", "max"])
def test_windows_are_the_tokenisers_own_and_their_gradients_add_up(folder_of, pooling, classes, stride):
    sizes = {"max_length": 12, "stride": stride}
    case = Case(folder_of("bert", num_labels=classes), [" ".join(SHORT), SHORT[1]], long_notes=pooling, **sizes)
    options = {"truncation": True, "return_overflowing_tokens": True} | sizes
    windows = [torch.tensor(ids) for ids in case.tokeniser(case.texts[0], **options)["input_ids"]]
    assert len(windows) > 2

    def pooled(sequences):
        logits = np.array([case.own(ids[None]).logits[0].tolist() for ids in sequences])
        logits = np.diff(logits) if classes == 2 else log_softmax(logits, axis=1) if pooling == "max" else logits
        mean = np.average(logits, axis=0, weights=[len(ids) - 2 for ids in sequences])
        return case.model.link.log_odds(mean if pooling == "mean" else logits.max(axis=0))

    document, whole = case.read()[0], pooled(windows)
    for logits in (
        document.logits,
        document.logits_permuted(np.arange(27)[None])[0],
        case.model.logits_of(case.documents, 20)[0],
    ):
        assert case.model.link.log_odds(logits) == pytest.approx(whole, abs=1e-4)
    assert (document.attention > 0).all() == (pooling == "mean") or classes == 3
    masked = [
        torch.cat([ids[:1], torch.full_like(ids[1:-1], case.tokeniser.mask_token_id), ids[-1:]]) for ids in windows
    ]
    sample = Sample(case.model, [(document, case.model.labels - 1)], {"integration_steps": 150}, 2000)
    assert METHODS["integrated"].scores(sample)[0].sum() == pytest.approx(
        (whole - pooled(masked))[-1], rel=0.05, abs=0.02
    )


def test_long_notes_never_share_a_pass_that_keeps_their_attention(folder_of, monkeypatch):
    case, held, run = Case(folder_of("bert", length=400), [" ".join(TEXTS[n:]) for n in range(6)]), [], Unrolled.run

    def counting(network, sequences, *arguments, **keywords):
        found = run(network, sequences, *arguments, **keywords)
        held.append(sum(len(trace.rows["for"]) for trace in found.traces))
        return found

    monkeypatch.setattr(Unrolled, "run", counting)
    case.scores("chefer", cap=4096)
    assert (max(held), sum(held)) == (1, 6)


def test_what_an_architecture_cannot_do_is_found_by_trying(folder_of):
    case = Case(folder_of("longformer"))
    assert case.model.capabilities == Capability.SCORE | Capability.DIFFERENTIATE
    ids, owners = case.tensors(2)
    assert case.scores("gradient")[2] == close(by_word(case.usual.products(ids).sum(1)[: len(ids)], owners))
    # Its layout would attend both ways, and its own forward method does not.
    assert type(Case(folder_of("bert", is_decoder=True)).model.network) is Network


def test_a_head_that_averages_all_positions_gets_their_mean_attention(folder_of):
    case = Case(folder_of("modernbert", classifier_pooling="mean"))
    ids, owners = case.tensors(2)
    wanted = by_word(case.own(ids[None], output_attentions=True).attentions[-1][0].mean((0, 1)), owners)
    assert case.read()[2].attention == close(softmax(np.log(wanted)))


def test_a_decoder_whose_end_token_is_its_padding_is_read_before_that_token(tmp_path):
    folder = save_classifier(tmp_path, "llama")
    transformers.AutoTokenizer.from_pretrained(folder, add_eos_token=True).save_pretrained(folder)
    case = Case(folder)
    ids, owners = case.tensors(2)
    assert ids[-1] == case.own.config.pad_token_id
    wanted = by_word(case.own(ids[None], output_attentions=True).attentions[-1][0, :, -2].mean(0), owners)
    assert case.read()[2].attention == close(wanted / wanted.sum())
    assert Capability.PROPAGATE_RELEVANCE in case.model.capabilities
