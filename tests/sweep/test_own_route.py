"""`check` audits the model that the user runs: their pipeline, their objects, their adapter and their precision."""

import json
import sys
from copy import deepcopy

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub.utils import filter_repo_objects

import raysweep
from raysweep.errors import InputError
from raysweep.models.fitting import seeded
from raysweep.models.pretrained import hub
from tests.classifiers import save_classifier, save_language_model, small_classifier, transformers
from tests.tables import note_rows, run

pytestmark = pytest.mark.usefixtures("blank_figures")

peft = pytest.importorskip("peft")

FRAME = pd.DataFrame(note_rows(10))[["text", "sick"]]
NOTES, PROMPT = FRAME["text"].tolist(), {"prompt": "{text} Sick?", "answers": [",", "."]}
BRIEF = {"audit.sample": 2, "audit.integration_steps": 2, "audit.permutations": 3}


def scored(model, out, frame=FRAME, **options):
    options["overrides"] = {"audit.analyses": []} | options.get("overrides", {})
    return raysweep.check(model, frame, text="text", label="sick", out=out / "out", **options)


def second(results):
    return np.stack(results.instances["predictions"])[:, 0]


def pipeline_of(model, tokeniser, task="text-classification", **settings):
    return transformers.pipeline(task, model, tokenizer=tokeniser, device="cpu", **settings)


def piped(pipeline, texts=NOTES, **settings):
    found = pipeline(texts, top_k=None, **settings)
    return [max(scores, key=lambda one: one["label"])["score"] for scores in found]


@torch.no_grad()
def answered(model, tokeniser, chat=True):
    found = []
    for note in NOTES:
        prompt = PROMPT["prompt"].format(text=note)
        if chat:
            message = [{"role": "user", "content": prompt}]
            prompt = tokeniser.apply_chat_template(message, add_generation_prompt=True, tokenize=False)
        logs = []
        for spelt in tokeniser([",", " ,", ".", " ."], add_special_tokens=False)["input_ids"]:
            logits = model(torch.tensor([tokeniser(prompt)["input_ids"] + spelt[:-1]])).logits[0, -len(spelt) :]
            logs.append(logits.float().log_softmax(1)[range(len(spelt)), spelt].sum())
        found.append(torch.stack(logs).view(2, 2).logsumexp(1).softmax(0)[1].item())
    return found


def loaded_language_model(folder):
    auto = transformers.AutoModelForCausalLM, transformers.AutoTokenizer
    return [part.from_pretrained(folder) for part in auto]


def with_lora(model, task, **more):
    with seeded(0):
        config = peft.LoraConfig(task_type=task, r=2, target_modules="all-linear", init_lora_weights=False, **more)
        return peft.get_peft_model(model, config).eval()


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_hub_models_template_is_fetched_from_its_own_file(tmp_path, monkeypatch):
    remote, cache = save_language_model(tmp_path / "remote"), tmp_path / "cache" / ("a" * 40)
    assert (remote / "chat_template.jinja").is_file()

    def download(name, revision, **patterns):
        cache.mkdir(parents=True, exist_ok=True)
        for file in filter_repo_objects(remote.iterdir(), key=lambda file: file.name, **patterns):
            (cache / file.name).write_bytes(file.read_bytes())
        return cache

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    wanted, untemplated = (answered(*loaded_language_model(remote), chat) for chat in (True, False))
    assert second(scored("some-lab/model", tmp_path, **PROMPT)) == pytest.approx(wanted, abs=1e-4)
    assert untemplated != pytest.approx(wanted, abs=0.05)


@pytest.mark.parametrize(
    ("settings", "side"),
    [({"max_length": 9}, "right"), ({"function_to_apply": "sigmoid"}, "right"), ({}, "left")],
)
def test_a_pipelines_settings_are_kept_and_it_is_still_opened_up(tmp_path, settings, side):
    model, tokeniser = small_classifier(length=16)
    usual = piped(pipeline_of(model, tokeniser), truncation=True)
    tokeniser.truncation_side = side
    wanted = piped(pipeline := pipeline_of(model, tokeniser, truncation=True, **settings))
    assert usual != pytest.approx(wanted, abs=0.01)
    results = raysweep.check(pipeline, FRAME, text="text", label="sick", out=tmp_path, overrides=BRIEF)
    assert second(results) == pytest.approx(wanted, abs=1e-5)
    assert results.leaderboard.query("method == 'lrp'")["patients"].sum() == 2
    assert raysweep.predict(results.trials["trial_id"][0], FRAME, out=tmp_path)["predictions"].str[0].tolist() == (
        pytest.approx(wanted, abs=1e-5)
    )


def test_a_pipeline_that_reads_past_its_tokenisers_length_is_audited_as_it_is(tmp_path):
    model, tokeniser = small_classifier(length=64)
    tokeniser.model_max_length = 16
    wanted = piped(pipeline := pipeline_of(model, tokeniser, function_to_apply="sigmoid"))
    assert piped(pipeline, truncation=True) != pytest.approx(wanted, abs=0.01)
    assert second(scored(pipeline, tmp_path)) == pytest.approx(wanted, abs=1e-5)


def test_a_zero_shot_pipeline_keeps_its_hypothesis(tmp_path):
    names = {"id2label": {0: "contradiction", 1: "entailment"}, "label2id": {"contradiction": 0, "entailment": 1}}
    parts, task = small_classifier(length=64, **names), "zero-shot-classification"
    pipeline = pipeline_of(*parts, task, candidate_labels=["stable", "septic"], hypothesis_template="plan {}")
    wanted = [one["scores"][one["labels"].index("septic")] for one in pipeline(NOTES)]
    for options in ({}, {"tokenizer": parts[1]}):
        assert second(scored(pipeline, tmp_path, **options)) == pytest.approx(wanted, abs=1e-5)
    with pytest.raises(InputError, match="what should it be asked"):
        scored(pipeline_of(*parts, task), tmp_path)


def test_what_rewrites_some_notes_alone_is_not_missed(tmp_path):
    class Expanding(transformers.TextClassificationPipeline):
        def preprocess(self, text, **options):
            return super().preprocess(text.replace('"4"', "plan rest diet"), **options)

    model, tokeniser = small_classifier()
    wanted = piped(pipeline := Expanding(model=model, tokenizer=tokeniser, device="cpu", task="text-classification"))
    assert piped(pipeline_of(model, tokeniser)) != pytest.approx(wanted, abs=1e-3)
    assert second(scored(pipeline, tmp_path)) == pytest.approx(wanted, abs=1e-5)
    template = save_language_model(tmp_path / "lm") / "chat_template.jinja"
    template.write_text(template.read_text().replace("content", "content | replace('\"4\"', 'plan rest')"))
    with pytest.raises(InputError, match="more of its template"):
        scored(tmp_path / "lm", tmp_path, **PROMPT)


def test_a_generating_pipelines_prefix_is_part_of_the_prompt(tmp_path):
    parts = loaded_language_model(save_language_model(tmp_path / "lm", "gpt2"))
    prefixed = scored(pipeline_of(*parts, "text-generation", prefix="plan septic. "), tmp_path, **PROMPT)
    wanted = scored(tmp_path / "lm", tmp_path, **PROMPT | {"prompt": "plan septic. {text} Sick?"})
    assert second(prefixed) == pytest.approx(second(wanted), abs=1e-5)


def test_predict_compares_again_where_new_notes_are_longer(tmp_path):
    rope = {"rope_parameters": {"rope_type": "dynamic", "factor": 4.0}, "max_position_embeddings": 128}
    folder = save_classifier(tmp_path / "model", "llama", 400, **rope)
    trial = scored(folder, tmp_path).trials["trial_id"][0]
    long = [" ".join(NOTES[first : first + count]) for count in (6, 4, 3, 5) for first in (0, 1)]
    wanted = [piped(transformers.pipeline("text-classification", folder, device="cpu"), [note])[0] for note in long]
    new = pd.DataFrame({"text": ["rest"] * 512 + long})
    found = raysweep.predict(trial, new, out=tmp_path / "out")["predictions"].str[0]
    assert found[512:].tolist() == pytest.approx(wanted, abs=1e-4)


def test_each_model_that_was_checked_in_memory_is_kept(tmp_path):
    (first, tokeniser), (other, _) = small_classifier(), small_classifier(num_hidden_layers=1)
    tokeniser.chat_template = {"default": "{{ messages }}", "tool_use": "{{ tools }}"}
    for results in [scored(model, tmp_path, tokenizer=tokeniser) for model in (first, other, first)]:
        found = raysweep.predict(results.trials["trial_id"][0], FRAME, out=tmp_path / "out")["predictions"].str[0]
        assert found.tolist() == pytest.approx(second(results), abs=1e-6)
    assert sorted(path.name for path in tmp_path.glob("out/checked*")) == ["checked-model", "checked-model-2"]


def test_a_loaded_model_may_be_asked_for_in_bfloat16(tmp_path):
    model, tokeniser = small_classifier()
    overrides = {"dtype": "bfloat16", "audit.sample": 2, "audit": {"analyses": ["erasure"], "integration_steps": 2}}
    results = scored(model, tmp_path, tokenizer=tokeniser, overrides=overrides)
    assert results.leaderboard.query("method == 'lrp'")["patients"].sum() == 2
    assert model.dtype == torch.float32


def test_a_regression_is_given_no_sigmoid_unless_that_is_asked_for(tmp_path):
    model, tokeniser = small_classifier(num_labels=1, problem_type="regression")
    with torch.no_grad():
        model.classifier.weight *= 0.05
        model.classifier.bias.fill_(0.5)
    wanted = piped(pipeline := pipeline_of(model, tokeniser))
    assert second(scored(pipeline, tmp_path)) == pytest.approx(wanted, abs=1e-5)
    with pytest.raises(InputError, match="what is its output"):
        scored(model, tmp_path, tokenizer=tokeniser)
    results = scored(model, tmp_path, tokenizer=tokeniser, overrides={"function_to_apply": "sigmoid"})
    assert second(results) == pytest.approx(torch.tensor(wanted).sigmoid(), abs=1e-5)


def test_a_model_that_saving_would_change_is_audited_as_it_is(tmp_path):
    model, tokeniser = small_classifier()
    model.classifier.register_forward_hook(lambda _, __, logits: logits / 3)
    wanted = piped(pipeline_of(model, tokeniser))
    results = scored(model, tmp_path, tokenizer=tokeniser, overrides={"max_length": 48})
    assert second(results) == pytest.approx(wanted, abs=1e-5)
    (warning,) = (one for one in results.warnings if "black box" in one)
    assert all(cost in warning for cost in ("attention", "lrp", "matters"))


@pytest.mark.parametrize("where", ["alone", "beside its base", "in memory", "loaded by transformers"])
@pytest.mark.parametrize("kind", ["classifier", "llm"])
def test_an_adapter_is_applied(tmp_path, kind, where):
    if kind == "llm":
        base, tokeniser = loaded_language_model(folder := save_language_model(tmp_path / "base"))
    else:
        folder = save_classifier(tmp_path / "base", "modernbert")
        base = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
        tokeniser = transformers.AutoTokenizer.from_pretrained(folder)

    @torch.no_grad()
    def own(model):
        if kind == "llm":
            return answered(model, tokeniser)
        given = (tokeniser(note, truncation=True, return_tensors="pt") for note in NOTES)
        return [model(**one).logits.softmax(1)[0, 1].item() for one in given]

    without = own(base)
    wanted, options = own(model := with_lora(base, {"llm": "CAUSAL_LM"}.get(kind, "SEQ_CLS"))), {}
    assert without != pytest.approx(wanted, abs=0.02)
    weights = deepcopy(model.state_dict())
    if where == "in memory":
        given, options = model, {"tokenizer": tokeniser}
    else:
        model.save_pretrained(given := folder if where == "beside its base" else tmp_path / "adapter")
    if where == "loaded by transformers":
        given, options = type(base).from_pretrained(given), {"tokenizer": tokeniser}
    options |= PROMPT if kind == "llm" else {}
    results = raysweep.check(given, FRAME, text="text", label="sick", out=tmp_path / "out", overrides=BRIEF, **options)
    assert second(results) == pytest.approx(wanted, abs=1e-4)
    assert results.leaderboard.query("method == 'lrp'")["patients"].sum() == 2
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    again = raysweep.predict(results.trials["trial_id"][0], FRAME, out=tmp_path / "out")
    assert again["predictions"].str[0].tolist() == pytest.approx(wanted, abs=1e-4)


def test_an_adapter_may_have_trained_some_tokens(tmp_path):
    base, tokeniser = small_classifier()
    model = with_lora(base, "SEQ_CLS", trainable_token_indices=[5, 6, 7])
    with torch.no_grad():
        next(weights for name, weights in model.named_parameters() if "tokens_delta" in name).normal_()
        wanted = model(**tokeniser(NOTES, padding=True, truncation=True, return_tensors="pt")).logits.softmax(1)[:, 1]
    results = scored(model, tmp_path, tokenizer=tokeniser)
    assert (second(results), "black box" in str(results.warnings)) == (pytest.approx(wanted, abs=1e-4), False)


def test_an_adapter_brings_its_own_head_to_a_base_that_has_none(tmp_path):
    model, tokeniser = small_classifier()
    for part in (model.bert, tokeniser):
        part.save_pretrained(tmp_path / "base")
    with seeded(1):
        base = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "base", num_labels=3)
    (model := with_lora(base, "SEQ_CLS")).save_pretrained(tmp_path / "adapter")
    wanted = model(**tokeniser(NOTES, padding=True, truncation=True, return_tensors="pt")).logits.softmax(1)
    results = scored(tmp_path / "adapter", tmp_path, FRAME.assign(sick=np.arange(10) % 3))
    assert np.stack(results.instances["predictions"]) == pytest.approx(wanted.detach().numpy(), abs=1e-4)


def spare_token(folder):
    tokeniser = transformers.AutoTokenizer.from_pretrained(save_classifier(folder))
    tokeniser.add_special_tokens({"extra_special_tokens": ["[SPARE]"]})
    tokeniser.save_pretrained(folder)
    return {}


def inherited_auto_map(folder):
    edit(save_classifier(folder) / "config.json", auto_map={"AutoModel": "theirs.Model"})
    return {}


def past_its_table(folder):
    relative = {"relative_attention": True, "position_biased_input": False, "position_buckets": 8}
    save_classifier(folder, "deberta-v2", max_position_embeddings=12, pooler_hidden_size=16, **relative)
    return {"max_length": 40}


@pytest.mark.parametrize("save", [spare_token, inherited_auto_map, past_its_table])
def test_what_transformers_scores_is_scored(tmp_path, save):
    settings = save(folder := tmp_path / "model")
    wanted = piped(transformers.pipeline("text-classification", folder, device="cpu"), truncation=True, **settings)
    assert second(scored(folder, tmp_path, overrides=settings)) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("kind", ["classifier", "llm"])
def test_bfloat16_is_kept_where_the_device_has_it(tmp_path, monkeypatch, kind):
    folder = save_classifier(tmp_path / "model") if kind == "classifier" else save_language_model(tmp_path / "model")
    edit(folder / "config.json", dtype="bfloat16")
    options, found = PROMPT if kind == "llm" else {}, {}
    for is_native, keys in ((True, {}), (False, {}), (True, {"dtype": "float32"})):
        monkeypatch.setattr(hub, "is_native", lambda device, is_native=is_native: is_native)
        out = tmp_path / f"{is_native}{len(keys)}"
        results = raysweep.check(folder, FRAME, text="text", label="sick", out=out, overrides=BRIEF | keys, **options)
        assert results.finished
        found[is_native, *keys] = second(results), (out / "report/methods.txt").read_text()
    (narrow, said), (wide, _) = found[True,], found[True, "dtype"]
    assert 1e-4 < np.abs(narrow - wide).max() < 0.1
    assert "run in bfloat16 on a device that has it" in said
    assert found[False,][0] == pytest.approx(wide, abs=1e-6)


def test_the_gap_is_stored_and_reported_and_the_task_is_named_for_its_label(tmp_path):
    FRAME.to_csv(tmp_path / "notes.csv", index=False)
    given = "--model", save_classifier(tmp_path / "model"), "--data", tmp_path / "notes.csv", "--out", tmp_path / "out"
    given += "--text", "text", "--label", "sick", "--set", "audit.analyses=[]"
    plan = run("check", *given, "--dry-run")
    assert ("to score" in plan, "to train" in plan) == (True, False)
    run("check", *given)
    assert raysweep.open_results(tmp_path / "out").trials["task"].tolist() == ["sick"]
    (gap,) = pd.read_csv(tmp_path / "out/report/tables/reading.csv")["gap"]
    assert 0 <= gap < 1e-5
    assert f"within {gap:.2g} of the model's own" in (tmp_path / "out/report/methods.txt").read_text()


def by_fever(texts):
    """P(COPD) and P(asthma)."""
    return [(0.9, 0.1) if "septic" in text else (0.2, 0.8) for text in texts]


def test_a_black_boxs_unnamed_classes_are_in_pythons_order(tmp_path):
    frame = FRAME.assign(sick=np.where(FRAME["sick"], "COPD", "asthma"))
    assert scored(by_fever, tmp_path, frame).trials["roc_auc"][0] == 1
    frame.loc[:2, "sick"] = "bronchitis"

    def three(texts):
        classes = frame.set_index("text")["sick"].reindex(texts).to_numpy()
        return 0.1 + 0.7 * (np.where(pd.isna(classes), "COPD", classes)[:, None] == ["COPD", "asthma", "bronchitis"])

    assert scored(three, tmp_path, frame).trials["roc_auc"][0] == 1


@pytest.fixture
def scoring(tmp_path, monkeypatch):
    """A module whose function asks a service."""
    (tmp_path / "service.json").write_text("{}")
    (tmp_path / "scoring.py").write_text(
        "import json\n\ndef v1(texts):\n"
        f"    changed = json.load(open({str(tmp_path / 'service.json')!r}))\n"
        "    return [changed.get(text, 0.9 if 'septic' in text else 0.1) for text in texts]\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("scoring")
    sys.modules.pop("scoring", None)


def test_a_service_that_changes_for_one_note_is_another_model(tmp_path, scoring):
    frame = pd.DataFrame(note_rows(60))[["text", "sick"]]
    old = scored("scoring:v1", tmp_path, frame).trials["trial_id"][0]
    for model in (None, scoring.v1):
        assert len(raysweep.predict(old, FRAME, out=tmp_path / "out", model=model)) == len(FRAME)
    edit(tmp_path / "service.json", **{frame["text"][37]: 0.5})
    with pytest.raises(InputError, match="not the model that was audited"):
        raysweep.predict(old, FRAME, out=tmp_path / "out")
    results = scored("scoring:v1", tmp_path, frame)
    assert results.trials["trial_id"][0] != old
    assert second(results)[37] == pytest.approx(0.5)


def test_predict_says_what_to_pass_for_a_black_box_that_was_in_memory(tmp_path):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(NOTES, FRAME["sick"])
    trial = scored(model, tmp_path).trials["trial_id"][0]
    FRAME.to_csv(tmp_path / "new.csv", index=False)
    given = "--data", tmp_path / "new.csv", "--out", tmp_path / "out", "--to", tmp_path / "risks.parquet"
    printed = " ".join(run("predict", "--trial", trial, *given, expect=2).split())
    assert "model=your_model" in printed
    assert "--model MODULE:NAME" in printed
    found = raysweep.predict(trial, FRAME, out=tmp_path / "out", model=model)["predictions"].str[0]
    assert found.tolist() == pytest.approx(model.predict_proba(NOTES)[:, 1])
