"""A statement's log probability in this process and behind llama-server, against transformers' own loss."""

import numpy as np
import pytest
import torch

import raysweep
from raysweep.models.custom.protocol import ModelError
from raysweep.models.prompted.loading import LanguageModel
from raysweep.models.writing import local
from raysweep.models.writing.entailment import Judge
from raysweep.models.writing.local import LocalWriter
from tests.classifiers import LANGUAGE_MODELS, save_classifier, save_language_model, saved_in, transformers
from tests.families.served.test_llama_server import answering, llama_server
from tests.writers import PROMPT, visits

SOURCES = ["patient seen today. plan fluids and rest.", "patient seen today. chest clear.", "", "diet oral, alert."]
STATEMENTS = ["plan rest.", "chest clear today, alert.", "dose"]


def writer_of(folder, kind, **changes):
    return LocalWriter(LanguageModel.of(saved_in(save_language_model(folder, kind, **changes)), kind), PROMPT, 6)


def by_the_loss(folder, kind, source, statement):
    tokeniser, prompt = transformers.AutoTokenizer.from_pretrained(folder), PROMPT.format(text=source)
    if kind in ("t5", "bart"):
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
        given, labels = tokeniser.encode(prompt), (reply := tokeniser.encode(statement, add_special_tokens=False))
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        text = f"<|user|>{prompt}<|end|><|assistant|>" if kind == "llama" else prompt
        start, reply = tokeniser.encode(text), tokeniser.encode(statement if kind == "llama" else f" {statement}")
        given, labels = start + reply, [-100] * len(start) + reply
    return -len(reply) * model(torch.tensor([given]), labels=torch.tensor([labels])).loss.item()


def scored(writer):
    found = dict(writer.scores([(source, STATEMENTS) for source in SOURCES]))
    return np.array([found[number] for number in range(len(SOURCES))])


@pytest.mark.parametrize("kind", LANGUAGE_MODELS)
def test_each_statement_is_scored_as_if_it_alone_began_the_reply(tmp_path, kind):
    found = scored(writer_of(tmp_path, kind))
    wanted = np.array([[by_the_loss(tmp_path, kind, source, one) for one in STATEMENTS] for source in SOURCES])
    assert found == pytest.approx(wanted, abs=2e-3)
    assert np.ptp(wanted, axis=0).min() > 0.02


def test_one_pass_scores_all_the_statements_and_a_shared_start_is_read_once(tmp_path):
    writer, passes = writer_of(tmp_path, "llama"), []
    scored(writer)
    writer._fast.get_input_embeddings().register_forward_pre_hook(lambda _, ids: passes.append(ids[0].numel()))
    scored(writer)
    replies = sum(len(writer._ids(statement)) for statement in STATEMENTS)
    prompts = sum(len(writer.question.about(source).ids) - 1 for source in SOURCES)
    assert len(passes) == len(SOURCES)
    assert sum(passes) < prompts + len(SOURCES) * replies


def test_a_fast_route_that_is_wrong_gives_way_to_the_plain_one(tmp_path, monkeypatch):
    wanted = scored(writer_of(tmp_path, "llama"))

    def leaking(model, asked):
        return ((number, [one + 0.1 for one in logs]) for number, logs in local.plainly(model, asked))

    monkeypatch.setattr(local, "routes_for", lambda _: [leaking, local.plainly])
    assert scored(writer_of(tmp_path, "llama")) == pytest.approx(wanted, abs=2e-3)


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_it_writes_greedily_and_its_attention_lies_on_the_source(tmp_path, kind):
    writer = writer_of(tmp_path, kind, num_decoder_layers=2)
    auto = transformers.AutoModelForSeq2SeqLM if kind == "t5" else transformers.AutoModelForCausalLM
    ids = torch.as_tensor(writer.question.about(SOURCES[0]).ids)[None]
    made = auto.from_pretrained(tmp_path).generate(ids, max_new_tokens=6, do_sample=False)[0, -6:]
    assert writer.write(SOURCES[0]) == (writer.question.tokeniser.decode(made, skip_special_tokens=True).strip(), False)
    weights = writer.attention(SOURCES[0], STATEMENTS[0])
    assert (len(weights), 0 < weights.sum() < 1) == (len(SOURCES[0]), True)


def test_a_source_that_does_not_fit_is_refused_and_never_cut(tmp_path):
    writer = writer_of(tmp_path, "llama", length=60)
    writer.require_room(SOURCES[0], STATEMENTS)
    with pytest.raises(ModelError, match="never cut"):
        writer.require_room(SOURCES[0] * 9, STATEMENTS)


def test_support_is_the_probability_of_entailment_and_is_left_empty_rather_than_cut(tmp_path):
    save_classifier(tmp_path, id2label={0: "contradiction", 1: "neutral", 2: "ENTAILMENT"})
    judge, pipeline = Judge.of(saved_in(tmp_path), "judge"), transformers.pipeline("text-classification", str(tmp_path))
    answers = pipeline({"text": " ".join(SOURCES[:2]), "text_pair": STATEMENTS[0]}, top_k=None)
    wanted = next(answer["score"] for answer in answers if answer["label"] == "ENTAILMENT")
    assert judge.support(SOURCES[:2], STATEMENTS[0]) == pytest.approx(wanted, abs=1e-5)
    assert judge.support(SOURCES * 9, STATEMENTS[0]) is None


@pytest.mark.usefixtures("no_report")
def test_llama_server_scores_as_the_model_does_here(tmp_path):
    file, frame = answering(tmp_path / "model", 0), visits(2, units=3)

    def scores(model, out):
        keys = {"text": "talk", "output": "note", "prompt": PROMPT, "overrides": ["audit.analyses=[]"]}
        loaded = raysweep.load(
            raysweep.check(model, frame, group="patient", out=out, **keys).trials["trial_id"].item(), out=out
        )
        return loaded.scores(frame["talk"][0], frame["note"][0]).to_numpy()

    with llama_server(file) as url:
        served = scores(url, tmp_path / "served")
    assert served == pytest.approx(scores(tmp_path / "model", tmp_path / "here"), abs=0.05)
    assert np.abs(served).max() > 0.25
