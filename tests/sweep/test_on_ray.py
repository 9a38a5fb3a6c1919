"""One sweep on a private Ray, with every kind of model. Each start of Ray costs half a minute, so these share it."""

import ipaddress
import re
import select
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

import raysweep
from analysis.stand_in import by_length, serving
from tests.evidence.test_loaded import notes
from tests.families.test_every_family import PREDICTORS, TASKS, space_of_every_family
from tests.series import TASK
from tests.tables import assert_same_tables, note_rows, run, run_alone, write_csv

ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
TRACED = ["strace", "-f", "--seccomp-bpf", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg", "-s0", "-o"]
DIES_ONCE = """import os

def risk(texts):
    if any("last of all" in text for text in texts) and os.path.exists({fuse!r}):
        os.remove({fuse!r})
        os._exit(1)
    return [0.1 + 0.8 * ("septic" in text) for text in texts]
"""
HUB = "127.0.0.2"


def can_trace():
    return all(map(shutil.which, ["unshare", "strace", "ip"])) and subprocess.run([*ISOLATED, "true"]).returncode == 0


@pytest.fixture(scope="module")
def on_ray(tmp_path_factory):
    """The user's code lies where no worker looks, and the hub is a local socket that nothing may call."""
    folder = tmp_path_factory.mktemp("on_ray")
    unlabelled = {key: TASK[key] for key in TASK.keys() - {"labels"}} | {"path": "events.csv"}
    space = space_of_every_family(
        folder,
        tasks=TASKS | {"embedded": unlabelled},
        temporal={"lambda_agnostic": [1], "lambda_aware": [], "folds": 2, "epochs": 1, "dimensions": 2},
        audit={"sample": 2, "integration_steps": 2, "permutations": 3, "search_steps": 3},
    )
    write_csv(
        folder / "few.csv", [row | {"text": f"dose {n}{' septic' * row['sick']}"} for n, row in enumerate(note_rows(8))]
    )
    # So much text that the workers tokenise it, in two packs.
    write_csv(folder / "notes.csv", [row | {"text": row["text"] + f" {'x' * 90}" * 800} for row in note_rows()])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    space.write_text(space.read_text().replace("URL", f"http://127.0.0.1:{port}/v1"))
    command = "tune", "--space", space, "--set", "notes.max_tokens=30", "--out"
    home, temporary = folder / "home", folder / "a folder whose path is too long for the sockets of Ray"
    home.mkdir()
    temporary.mkdir()
    with socket.create_server((HUB, 0)) as hub:
        is_traced, serve = can_trace(), [sys.executable, "-m", "analysis.stand_in", port]
        run_alone(
            *command,
            folder / "out",
            prefix=[*ISOLATED, *serve, *TRACED, folder / "trace"] if is_traced else serve,
            HOME=str(home),
            TMPDIR=str(temporary),
            # With no network to reach, nothing need be switched off for it.
            RAY_ADDRESS="" if is_traced else "local",
            AWS_EC2_METADATA_DISABLED="" if is_traced else "true",
            HF_ENDPOINT=f"http://{HUB}:{hub.getsockname()[1]}",
        )
        callers, _, _ = select.select([hub], [], [], 0)
    with serving(by_length, int(port)):
        yield SimpleNamespace(
            command=command, out=folder / "out", trace=folder / "trace", home=home, temporary=temporary, callers=callers
        )
    sys.modules.pop("contracted", None)


def test_every_family_and_paper_b_reach_the_workers(on_ray):
    results = raysweep.open_results(on_ray.out)
    assert results.finished
    assert {card.family for card in results.manifest.cards} == set(PREDICTORS)
    assert results.trials.set_index("encoder").loc["rule", "roc_auc"] == 1
    assert len(results.temporal) == 2
    assert len(list(on_ray.out.glob("cache/tokens*/*.tokens"))) == 2
    assert "trained 0 and audited 0 shards" in run(*on_ray.command, on_ray.out)


def test_the_tables_are_those_of_a_sweep_in_one_process(on_ray, tmp_path):
    run(*on_ray.command, tmp_path / "out")
    assert_same_tables(on_ray.out, tmp_path / "out", rounded=["llama"])


def test_check_and_predict_on_ray_give_what_they_do_in_one_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "streamed_rule.py").write_text(DIES_ONCE.format(fuse=str(tmp_path / "fuse")))
    notes(90, seed=0).to_csv("notes.csv", index=False)
    new = notes(520, seed=1)
    new.loc[485, "text"] = "Plan the dose last of all."
    new.assign(text=new["text"].where(new.index % 97 == 0, new["text"][1])).to_csv("new.csv", index=False)
    check = "check", "--model", "streamed_rule:risk", "--data", "notes.csv", "--text", "text", "--label", "sick"
    check += "--group", "patient", "--set", "audit.sample=40"
    run(*check, "--out", "here")
    run_alone(*check, "--out", "there", "--address", "local", prefix=ISOLATED if can_trace() else [])
    assert_same_tables(tmp_path / "there", tmp_path / "here")

    trial = raysweep.open_results("there").trials["trial_id"][0]
    predict = "predict", "--out", "there", "--trial", trial, "--data", "new.csv", "--method", "loo", "--evidence"
    prefix = [*ISOLATED, *TRACED, tmp_path / "trace"] if can_trace() else []
    (tmp_path / "fuse").touch()
    printed = run_alone(*predict, "--to", "there.jsonl", "--address", "local", prefix=prefix)
    lost, *said = [line for line in printed.lines if "so far" not in line]
    assert lost.startswith("Warning: A worker was lost."), printed
    assert said[:-1] == [line for line in run(*predict, "--to", "here.jsonl").lines if "so far" not in line][:-1]
    assert (tmp_path / "there.jsonl").read_text() == (tmp_path / "here.jsonl").read_text()
    assert '"confirmed"' in (tmp_path / "there.jsonl").read_text()
    sys.modules.pop("streamed_rule", None)
    assert_on_loopback(tmp_path / "trace")


def test_it_keeps_to_loopback_and_never_calls_the_hub(on_ray):
    assert on_ray.callers == []
    assert_on_loopback(on_ray.trace)


def assert_on_loopback(trace):
    if not trace.exists():
        pytest.skip("needs strace, iproute2 and permission to make a network namespace")
    found = re.findall(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"', trace.read_text())
    addresses = {ipaddress.ip_address((v4 or v6).removeprefix("::ffff:")) for v4, v6 in found}
    assert addresses
    assert not [address for address in addresses if not address.is_loopback or str(address) == HUB]


def test_it_leaves_nothing_behind(on_ray):
    assert not list(on_ray.home.iterdir())
    assert not list(on_ray.temporary.glob("raysweep-*"))
    environments = (process.info["environ"] or {} for process in psutil.process_iter(["environ"]))
    assert str(on_ray.temporary) not in {environment.get("TMPDIR") for environment in environments}
