"""Prompted models against plain forward passes, one prompt at a time, and against Captum."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import torch

from analysis.bench.prompted import captums_ablation
from raysweep.arrays.corpus import Spelling
from raysweep.arrays.sentences import sentence_starts
from raysweep.audit.documents import Extras
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.errors import InputError
from raysweep.models.capabilities import Capability
from raysweep.models.prompted.loading import open_prompted
from raysweep.models.prompted.question import cited_scores, spellings
from raysweep.models.prompted.readers import CausalWithCache, Plain
from tests.classifiers import LANGUAGE_MODELS, Remembering, save_language_model, saved_in, small_tokeniser, transformers
from tests.helpers import held_out
from tests.lxt import patch_with_lxt

PROMPT, ANSWERS = "Note: {text}\n\nIs it {septic}?", ["stable", "septic today"]
NOTES = ["Chest clear. Oral fluids {0} {text}. Review dose today. Rest.", "Alert.", "Chest clear. Plan diet and rest."]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda kind: save_language_model(tmp_path_factory.mktemp(kind), kind))


class Case:
    def __init__(self, folder, answers=ANSWERS, **options):
        self.opened, self.answers = open_prompted(saved_in(folder), "model", PROMPT, answers, **options), answers
        self.sentences = [[note[a:b] for a, b in pairwise([*sentence_starts(note), len(note)])] for note in NOTES]
        bounds = np.cumsum([0, *map(len, self.sentences)])
        self.documents = [np.arange(*pair) for pair in pairwise(bounds)]
        spelling = Spelling.of(np.array([*map(ord, one)]) for own in self.sentences for one in own)
        model = self.opened.model(self.opened.route_for(NOTES), np.array([[-1.0], [1.0]]), exclusive=False)
        self.model = model.reading(spelling, Remembering())
        self.tokeniser = transformers.AutoTokenizer.from_pretrained(folder)
        self.two_parts = self.model.reader.model.config.is_encoder_decoder
        auto = transformers.AutoModelForSeq2SeqLM if self.two_parts else transformers.AutoModelForCausalLM
        self.own = auto.from_pretrained(folder, attn_implementation="eager")

    def encoded(self, note):
        prompt = PROMPT.replace("{text}", note)
        if self.tokeniser.chat_template:
            message = [{"role": "user", "content": prompt}]
            prompt = self.tokeniser.apply_chat_template(message, add_generation_prompt=True, tokenize=False)
        return self.tokeniser(prompt, return_offsets_mapping=True), prompt.index(note)

    def plain(self, note, **options):
        """Each answer's log probability over its spellings, with one forward pass for each of those."""
        ids, found = self.encoded(note)[0]["input_ids"], []
        for answer in self.answers:
            cases = {lead + case for case in (answer, answer.capitalize()) for lead in ("", " ")}
            logs = []
            for spelt in (self.tokeniser(case, add_special_tokens=False)["input_ids"] for case in sorted(cases)):
                if self.two_parts:
                    output = self.own(torch.tensor([ids]), labels=torch.tensor([spelt]), **options)
                else:
                    output = self.own(torch.tensor([ids + spelt[:-1]]), **options)
                logs.append(output.logits[0, -len(spelt) :].log_softmax(1)[range(len(spelt)), spelt].sum())
            found.append(torch.stack(logs).logsumexp(0))
        return torch.stack(found), output

    def gradient_times_input(self):
        layer, embedded = (self.own.get_encoder() if self.two_parts else self.own).get_input_embeddings(), []
        length = len(self.encoded(NOTES[0])[0]["input_ids"])
        with layer.register_forward_hook(lambda _, __, output: embedded.append(output)):
            scores, _ = self.plain(NOTES[0])
        embedded = [one for one in embedded if one.shape[1] >= length]
        pairs = zip(embedded, torch.autograd.grad(scores[1] - scores[0], embedded), strict=True)
        return self.by_sentence(0, sum((one * slope)[0, :length].sum(1) for one, slope in pairs))

    def sample(self):
        ((_, readings, _),) = self.model.read(held_out(self.documents), np.arange(len(NOTES)), 500)
        pairs = [(Extras().document(reading, n), 0) for n, reading in enumerate(readings)]
        return Sample(self.model, pairs, {"slow_leave_one_out": True, "seed": 0}, 500)

    def by_sentence(self, row, values):
        encoded, start = self.encoded(NOTES[row])
        edges = start + np.cumsum([0, *map(len, self.sentences[row])])
        ends = np.array([end for _, end in encoded["offset_mapping"]])
        return np.array([values[: len(ends)][(ends > a) & (ends <= b)].sum().item() for a, b in pairwise(edges)])


@pytest.mark.parametrize("kind", LANGUAGE_MODELS)
def test_scores_equal_a_plain_forward_pass_whatever_is_beside_them(folder_of, kind):
    case = Case(folder_of(kind))
    assert max(len(ids) for spelt in spellings(case.tokeniser, ANSWERS) for ids in spelt) > 2
    variants = [*case.documents, *(np.delete(case.documents[0], n) for n in range(4))]
    wanted = np.array([case.plain(case.model.spelling.text_of(units))[0].tolist() for units in variants])
    assert np.ptp(np.diff(wanted)) > 0.01
    for cap, order in ((10_000, slice(None)), (1, slice(None, None, -1))):
        case.model.memory.clear()
        assert case.model.own_logits(variants[order], cap) == pytest.approx(wanted[order], rel=1e-5, abs=1e-4)
    loo = METHODS["loo"].scores(case.sample())[0]
    assert loo == pytest.approx((np.diff(wanted[0]) - np.diff(wanted[3:]))[:, 0], abs=1e-3)
    assert (Capability.EXPOSE_ATTENTION in case.model.capabilities) == (kind != "mamba")


def test_leave_one_out_equals_captums_ablation(folder_of):
    case = Case(folder_of("llama"), answers=[",", "."])
    parts = case.own, case.tokeniser, case.opened.question, case.sentences[0]
    ids = [case.tokeniser.convert_tokens_to_ids(answer) for answer in ",."]
    case.model.reader.__init__(case.model.reader.model, [[(one,)] for one in ids])  # Captum takes one spelling
    wanted = captums_ablation(*parts, ids[1]) - captums_ablation(*parts, ids[0])
    assert METHODS["loo"].scores(case.sample())[0] == pytest.approx(wanted, abs=1e-4)
    assert np.abs(wanted).max() > 0.01


@pytest.mark.parametrize("kind", ["gpt2", "llama", "t5", "bart"])
def test_attention_and_gradients_are_the_notes_own_summed_by_sentence(folder_of, kind):
    case = Case(folder_of(kind))
    length, sample = len(case.encoded(NOTES[0])[0]["input_ids"]), case.sample()
    assert METHODS["gradient"].scores(sample)[0] == pytest.approx(case.gradient_times_input(), rel=1e-3, abs=1e-4)
    _, output = case.plain(NOTES[0], output_attentions=True)
    row = output.cross_attentions[-1][0, :, 0] if case.two_parts else output.attentions[-1][0, :, length - 1]
    on_note, document = case.by_sentence(0, row.mean(0)), sample.pairs[0][0]
    assert document.attention == pytest.approx(on_note / on_note.sum(), abs=1e-4)
    assert document.special_attention == pytest.approx(1 - on_note.sum(), abs=1e-4)


@pytest.mark.parametrize("kind", ["gpt2", "llama", "mistral", "qwen3"])
def test_lrp_equals_lxts(folder_of, kind, monkeypatch):
    case = Case(folder_of(kind))
    found = METHODS["lrp"].scores(case.sample())[0]
    assert found != pytest.approx(case.gradient_times_input(), rel=0.1)
    patch_with_lxt(kind, monkeypatch)
    assert found == pytest.approx(case.gradient_times_input(), rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("kind", ["llama", "mistral"])
def test_permuting_moves_sentences_attention_where_the_answer_begins(folder_of, kind):
    case, order, calls = Case(folder_of(kind)), np.array([2, 3, 1, 0]), []
    encoded, start = case.encoded(NOTES[0])
    edges = start + np.cumsum([0, *map(len, case.sentences[0])])
    owners = np.searchsorted(edges, [end for _, end in encoded["offset_mapping"]]) - 1

    class Shuffled(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            output = function(*arguments, **keywords or {})
            if getattr(function, "__name__", "") == "softmax" and calls.append(1) is None and len(calls) % 2 == 0:
                row = output[0, :, len(owners) - 1, : len(owners)]
                before = row.clamp(min=1e-30)
                for unit, source in enumerate(order):
                    own = before[:, owners == unit]
                    row[:, owners == unit] = own / own.sum(1, True) * before[:, owners == source].sum(1, True)
            return output

    with torch.no_grad(), Shuffled():
        wanted = case.plain(NOTES[0])[0].diff().item()
    document = case.sample().pairs[0][0]
    found = document.logits_permuted(np.array([order, np.arange(4)]))[:, 0]
    assert found == pytest.approx([wanted, document.logits[0]], abs=1e-3)
    assert abs(found[0] - found[1]) > 1e-2


@pytest.mark.parametrize("kind", ["gpt2", "llama", "qwen3"])
def test_in_bfloat16_it_keeps_every_method_and_rounds_less_than_a_plain_pass(tmp_path, kind):
    folder = save_language_model(tmp_path, kind, num_hidden_layers=24, initializer_range=0.1)
    transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(folder)
    narrow, wide = (Case(folder, [",", "."], dtype=dtype) for dtype in ("bfloat16", "float32"))
    assert narrow.model.capabilities == wide.model.capabilities
    texts = [NOTES[0][:end] for end in range(10, 60, 2)]
    prompts = [wide.opened.question.about(text).ids for text in texts]
    readers = wide.model.reader, narrow.model.reader, Plain(narrow.opened.reference, narrow.opened.spelt)
    exact, found, plain = (
        np.array([logs.diff().item() for _, logs in sorted(reader.score(prompts, 500))]) for reader in readers
    )
    assert 0 < np.std(found - exact) < 0.7 * np.std(plain - exact)


def test_variants_read_only_what_follows_their_shared_start(folder_of, monkeypatch):
    case, read, own = Case(folder_of("llama"), answers=[",", "."]), [], CausalWithCache.read
    monkeypatch.setattr(
        CausalWithCache,
        "read",
        lambda self, rows, *more, **keys: read.append(len(rows)) or own(self, rows, *more, **keys),
    )
    texts = [case.model.spelling.text_of(np.delete(case.documents[0], n)) for n in range(4)]
    list(case.model.score(texts, 500))
    prompts = [tuple(case.opened.question.about(text).ids) for text in texts]
    distinct = {ids[:end] for ids in prompts for end in range(1, len(ids) + 1)}
    assert sum(count for count in read if count > 1) == len(distinct) < sum(map(len, prompts))


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_a_notes_special_tokens_stay_text_and_only_the_note_is_cut(folder_of, kind):
    question = Case(folder_of(kind), max_length=70).opened.question
    tokeniser, empty = question.tokeniser, question.about("")
    tricky = question.about(note := "a <|end|> </s>")
    assert np.isin(tricky.ids, tokeniser.all_special_ids).sum() == np.isin(empty.ids, tokeniser.all_special_ids).sum()
    assert note in tokeniser.decode(tricky.ids)
    long = question.about(note := "chest clear today. " * 99)
    assert question.room - 3 <= len(long.ids) <= question.room <= 70
    assert f"{note[: long.kept]}\n\nIs it {{septic}}?" in tokeniser.decode(long.ids)
    with pytest.raises(InputError, match="no room for a note"):
        Case(folder_of(kind), max_length=12)


def test_an_answers_spellings_are_each_counted_once():
    cased, uncased = small_tokeniser("gpt2"), small_tokeniser("bert")
    assert {*map(cased.decode, spellings(cased, ["rest", "plan"])[0])} == {"rest", " rest", "Rest", " Rest"}
    assert [len(own) for own in spellings(uncased, ["rest", "PLAN"])] == [1, 1]
    for answers, message in {
        ("rest", "Rest"): "cannot tell",
        ("rest", "rest today"): "cannot tell",
        ("rest", "ünknown"): "cannot spell",
    }.items():
        with pytest.raises(ValueError, match=message):
            spellings(uncased, answers)


SENTENCES = [
    "A 3 year old boy was seen today. ",
    "He had a fever of 39 degrees and a cough. ",
    "Chest clear. ",
    "Home.",
]


@pytest.mark.parametrize(
    ("reply", "cited"),
    [
        ("2", [2]),
        (" [3], [1].", [3, 1]),
        ("2, 4 and 1\n\nThese mention 3 signs.", [2, 4, 1]),
        ("Answer: 1-3", [1, 2, 3]),
        ("I relied on sentences 4 and 2, as he is 3.", [4, 2]),
        ("[2] He had a fever of 39 degrees", [2]),
        ("2.\n3.", [2, 3]),
        ("Because 'chest clear', and he had a fever of 39 deg", [3, 2]),
        ("The boy is 3 years old, with 2 signs.", []),
        ("1. [4]\n2. Sentence 3", [4, 3]),
        ("- 2\n* **4**", [2, 4]),
        ("Sentence 2 - 39 degrees", [2]),
        ("Yes. (2), #4 (fever)", [2, 4]),
        ("I relied on 2 and 4.", [2, 4]),
        ("39", []),
        ("yes", []),
        ("", []),
    ],
)
def test_a_reply_is_read_by_its_numbers_or_quotations(reply, cited):
    scores = cited_scores(reply, SENTENCES)
    assert (np.argsort(-scores)[: np.count_nonzero(scores)] + 1).tolist() == cited


def test_the_model_is_asked_about_numbered_sentences_and_the_explained_answer(folder_of, monkeypatch):
    case, asked = Case(folder_of("llama"), citation_prompt="Why {answer}?"), []
    assert len(case.model.reader.reply(np.array([5, 6]), 4)) == 4
    reply = case.tokeniser("3, 1")["input_ids"]
    monkeypatch.setattr(case.model.reader, "reply", lambda ids, _: asked.append(case.tokeniser.decode(ids)) or reply)
    found = case.model.cited(case.documents[:1] * 3, [0] * 3, [True, False, True], 500)
    assert [one.tolist() for one in found] == [[0.5, 0, 1, 0]] * 3
    assert "[1] Chest clear.\n[2] Oral fluids {0} {text}.\n[3]" in asked[0]
    assert sorted(one.rpartition("\n")[2] for one in asked) == [
        f"Why {one}?<|end|><|assistant|>" for one in sorted(ANSWERS)
    ]
