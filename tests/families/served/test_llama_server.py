"""A real llama-server on loopback, against the same weights in this process."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import urllib3
from scipy.special import logit

import raysweep
from tests.classifiers import save_language_model, transformers
from tests.tables import note_rows

pytestmark = pytest.mark.usefixtures("no_report")
PROMPT, ANSWERS, CONTEXT = "{text}\n\nSick?", ["0", "1"], 1024


@contextmanager
def llama_server(file):
    if not (
        program := shutil.which("llama-server", path=Path(__file__).parents[3] / "build/llama/bin")
        or shutil.which("llama-server")
    ):
        pytest.skip("needs llama-server, which `make llama` installs")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --offline --jinja -c {CONTEXT} -np 1 -t 1 -ctk f32 -ctv f32 -fa off"
    with subprocess.Popen([program, "-m", file, *options.split()], stderr=subprocess.DEVNULL) as server:
        try:
            while not is_up(f"http://127.0.0.1:{port}/health"):
                assert server.poll() is None
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_up(url):
    with suppress(urllib3.exceptions.HTTPError):
        return urllib3.request("GET", url, retries=False).status == 200
    return False


def answering(folder, lean):
    """A random Llama that is pushed towards its two answers, as a tuned one would be."""
    from analysis.to_gguf import convert

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_key_value_heads": 1, "initializer_range": 0.4}
    save_language_model(folder, length=CONTEXT, **sizes)
    model, tokeniser = (
        kind.from_pretrained(folder) for kind in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
    )
    with torch.no_grad():
        model.model.embed_tokens.weight[:, 0] = 30
        model.lm_head.weight[tokeniser.convert_tokens_to_ids(ANSWERS), 0] = torch.tensor([5.0, 5 + lean])
    model.save_pretrained(folder)
    return convert(str(folder), folder / "model.gguf", "gpt-2")


def check(model, frame, out, *overrides):
    options = {"prompt": PROMPT, "answers": ANSWERS, "out": out, "overrides": overrides}
    return raysweep.check(model, frame, text="text", label="sick", group="patient", **options)


def test_it_scores_as_the_model_does_here_and_neither_a_cut_nor_a_change_goes_unseen(tmp_path):
    frame, files = (
        pd.DataFrame(note_rows(8)),
        [answering(tmp_path / name, lean) for name, lean in (("a", 0), ("b", 0.1))],
    )
    frame["text"] = [". ".join(text.title().split()[:6]) + "." for text in frame["text"]]
    here = check(tmp_path / "a", frame, tmp_path / "here")
    with llama_server(files[0]) as url:
        served = check(url, frame, tmp_path / "out")
        predictions = [np.stack(results.instances["predictions"]) for results in (served, here)]
        logits = logit(predictions)
        assert logits[0] == pytest.approx(logits[1], abs=0.01)
        assert np.ptp(logits[1]) > 0.25
        scores = [
            raysweep.predict(one.trials["trial_id"][0], frame, method="loo", out=tmp_path / out)["outcome_scores"]
            for one, out in ((served, "out"), (here, "here"))
        ]
        assert np.concatenate(scores[0]) == pytest.approx(np.concatenate(scores[1]), abs=0.01)
        assert set(served.leaderboard["method"]) == {"loo", "surrogate", "cited", "random"}
        long = check(url, frame.assign(text=frame["text"] * 80), tmp_path / "long")
        assert "too long for the server" in " ".join(long.warnings)
    with llama_server(files[1]) as url:
        assert "audited afresh" in " ".join(check(url, frame, tmp_path / "out", "audit.analyses=[]").warnings)
