"""The manual's references agree with the code, and its commands run as they are written."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import accumulate
from pathlib import Path
from typing import get_args

import pandas as pd
import pytest
import yaml

import raysweep
from raysweep import limits
from raysweep.jobs import TABLES
from raysweep.space import schema
from raysweep.space.load import built_in
from tests import columns_page
from tests.agreement import assert_agrees
from tests.helpers import some
from tests.pages import assert_usable
from tests.public_names import flags, public_names, space_keys
from tests.tables import Printed, clean_environment, note_rows, run, run_alone, tiny_space

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *some(ROOT.glob("docs/*.md")))}
MANUAL = [page for page in PAGES if page not in ("CHANGELOG.md", "columns.md")]


def text_of(page):
    return PAGES[page].read_text()


def in_backticks(text):
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`[^`\n]+`", text))))


def section(page, heading):
    return re.search(rf"^#+ {heading}.*?(?=^#+ |\Z)", text_of(page), re.MULTILINE | re.DOTALL)[0]


def table_rows(text, first_heading):
    tables = re.findall(rf"^\| {first_heading} \|.*\n\|[-|]+\n((?:\|.*\n)+)", text, re.MULTILINE)
    return [re.split(r"(?<!\\)\|", row)[1:-1] for table in tables for row in table.splitlines()]


def blocks(text):
    """Each with its language."""
    return some(re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def documented_keys():
    """Dotted. A heading names the sections that the keys in its tables belong to."""
    for part in re.split(r"^## ", text_of("space.md"), flags=re.MULTILINE)[1:]:
        sections = re.findall(r"`(.+?)`", part.splitlines()[0])
        names = [name for row in table_rows(part, "Key") for name in re.findall(r"`(.+?)`", row[0])]
        for key in (f"{above}.{name}" for above in sections for name in names):
            yield from accumulate(key.split("."), "{}.{}".format)


def test_the_manual_is_short():
    assert len(MANUAL) <= 14
    assert sum(len(text_of(page).split()) for page in MANUAL) <= 20_000


def test_the_space_reference_has_every_key_in_its_own_section_and_no_other():
    assert {key.removesuffix(".*") for key in documented_keys()} == set(some(space_keys()))


def test_the_space_reference_has_the_limits():
    stated = {f"{value:,}" for name, value in vars(limits).items() if name.isupper() and name != "LEAST_COUNT"}
    assert stated
    assert stated - set(re.findall(r"[\d,]*\d", section("space.md", "Limits"))) == set()


@pytest.mark.parametrize(
    "name", ["notes", "series", "audit", "challenge", "shortcuts", "retrain", "temporal", "resources", "hospital"]
)
def test_the_space_reference_has_the_codes_numbers_as_defaults(name):
    kind = schema.Space.model_fields[name].annotation
    defaults, checked = (get_args(kind) or [kind])[0]().model_dump(), 0
    for keys, written, _ in table_rows(section("space.md", f"`{name}`"), "Key"):
        values = [defaults.get(key) for key in re.findall(r"`(\w+)`", keys)]
        values = [item for value in values for item in (value if isinstance(value, list) else [value])]
        if values and all(type(value) in (int, float) for value in values):
            assert [float(number.replace(",", "")) for number in written.split(", ")] == values, keys
            checked += 1
    assert checked


def test_the_page_of_columns_is_current():
    assert text_of("columns.md") == columns_page.page(), "Run python -m tests.columns_page"


def test_a_column_with_no_meaning_and_a_meaning_with_no_column_are_refused():
    meanings = columns_page.read_meanings()
    meanings["tables"]["drops"]["columns"]["blanks"] = "Misspelt"
    with pytest.raises(ValueError, match="blanks"):
        columns_page.page(meanings)
    del meanings["tables"]["drops"]["columns"]["blank"]
    with pytest.raises(ValueError, match=r"drops\.blank "):
        columns_page.page(meanings)


def test_every_python_name_is_in_the_manual():
    listed = some(line.removeprefix("python ") for line in public_names() if line.startswith("python "))
    names = {name for line in listed for name in re.findall(r"[A-Za-z_]\w*", line.partition("=")[0])}
    text = text_of("commands.md") + text_of("check.md")
    code = in_backticks(text) | {name for _, block in blocks(text) for name in re.findall(r"\w+", block)}
    assert names - code - set(TABLES) - {"keyword", "open"} == set()  # `Results.open` is `open_results`


def test_the_tables_that_a_contributor_adds_to_are_where_the_guide_says():
    for *_, table, package in some(table_rows(text_of("contributing.md"), "To add")):
        source = "".join(path.read_text() for path in (ROOT / "raysweep" / package.strip(" `")).rglob("*.py"))
        assert re.search(rf"^{table.strip(' `')}\b.* = {{", source, re.MULTILINE), table


def test_the_command_reference_has_every_flag_and_built_in_space():
    options = some(flag for of_command in flags().values() for flag in of_command if flag.startswith("--"))
    names = {*options, *flags(), *some(built_in("spaces"))}
    assert names - in_backticks(text_of("commands.md")) == set()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in some(re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page))):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", one.lower()).replace(" ", "-") for one in headings], anchor


def test_the_lowest_versions_are_the_stated_bounds_and_the_citation_is_current():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [name for extra, names in project["optional-dependencies"].items() if extra != "dev" for name in names]
    bounds = {re.sub(r"\[.*\]|,<.*", "", name).replace(">=", "==") for name in (*project["dependencies"], *extras)}
    assert bounds == {line for line in (ROOT / "constraints-lowest.txt").read_text().splitlines() if line[0] != "#"}
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == project["version"]


@pytest.mark.parametrize("command", ["__main__", *some(flags())])
def test_help_shows_examples_and_loads_nothing_heavy(command):
    output = run_alone(command, "--help", PYTHONPROFILEIMPORTTIME="1")
    assert re.search(r"Usage: (raysweep|python -m raysweep\.[a-z]+) .*Examples?:\n +raysweep ", output, re.DOTALL)
    assert not re.search(r"\| +(numpy|pandas|pydantic|torch|ray)$", output, re.MULTILINE)


def shell(script, folder, **environment):
    path = environment.pop("PATH", "") + f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = clean_environment(PATH=path, **environment)
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return Printed(done.stdout)


def follow(text):
    """In this process, so that the libraries are imported once. A YAML block is saved as space.yaml."""
    printed = ""
    for language, block in blocks(text):
        if language == "yaml":
            Path("space.yaml").write_text(block)
        elif language == "python":
            exec(block, {})
        else:
            for line in block.replace("python -m raysweep.", "raysweep ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "raysweep"
                printed += run(*arguments)
    return printed


def test_the_tutorial_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with_one_seed = text_of("tutorial.md").replace("--space space.yaml", "--space space.yaml --set notes.seeds=0")
    assert "do drive the prediction" in follow(with_one_seed)
    assert re.search(r"faithful +yes", capsys.readouterr().out)


def test_the_readmes_command_for_the_papers_plans_its_sweep(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("hospital", "--to", "small", "--set", "patients=600", "--set", "words=20")
    on_mimic = section("README.md", "Reproduce the papers").replace("/path/to/mimic", "small --dry-run")
    assert "Nothing was run" in follow(on_mimic.replace("python -m raysweep.report\n", ""))


def test_the_readmes_demo_runs_from_a_wheel(tmp_path, page):
    """The wheel borrows its dependencies from here."""
    # The second is the papers', so no block goes untried.
    first, _ = (block for language, block in blocks(text_of("README.md")) if language == "sh")
    install, *demo = first.splitlines()
    pip = {"PIP_TARGET": str(tmp_path / "site"), "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_INDEX": "1"}
    shell(install, ROOT, **pip)
    installed = {"PATH": f"{tmp_path}/site/bin:", "PYTHONPATH": str(tmp_path / "site"), "RAYSWEEP_ADDRESS": "none"}
    assert str(tmp_path) in shell("python -c 'import raysweep; print(raysweep.__file__)'", tmp_path, **installed)

    # The leading models and their leaderboards are as they always are. The demo is spared most of the rest.
    spared = "notes.attention=additive", "audit.analyses=erasure", "challenge.models=none", "temporal.epochs=1"
    shorter = " --set ".join(["demo", *spared])
    printed = shell("\n".join(demo).replace("demo", shorter, 1), tmp_path, **installed)
    assert re.search(r"readmission .*★, seed 0: Show (contribution or )?attention", printed)
    assert re.search(r"hip_complication .*★, seed 0: Show contribution, not attention", printed)
    faithful = pd.read_parquet(tmp_path / "results/verdicts").query("question == 'faithful'")
    assert dict(faithful[["task", "answer"]].to_numpy()) == {"readmission": "yes", "hip_complication": "no"}
    made = shell("make demo --no-print-directory --dry-run --assume-old=install BIN=.", ROOT).replace(
        "./python -m raysweep.", "raysweep "
    )
    assert made.splitlines() == [line.partition("#")[0].strip() for line in demo]
    for name in ("index", "patients", "papers"):
        assert_usable(page, tmp_path / f"results/report/{name}.html")
    assert re.search(r"λ is the weight .* raising it from .* takes the share", page.inner_text("#embedding .answer"))
    assert_agrees(page, tmp_path / "results")


def test_the_gate_passes_a_sound_model_and_stops_one_that_hashes_the_text(tmp_path):
    (job,) = yaml.safe_load(blocks(section("verdicts.md", "A release gate"))[0][1])["jobs"].values()
    notes = pd.DataFrame(note_rows(160)).rename(columns={"text": "note", "sick": "died"})
    notes.assign(note="Seen. Plan made. " + notes["note"]).to_csv(tmp_path / "held_out.csv", index=False)
    for risk, status, outcome in (
        ("0.1 + 0.8 * ('septic' in t)", 0, "show"),
        ("crc32(t.encode()) / 2**32", 3, "show nothing"),
    ):
        (tmp_path / "scoring.py").write_text(f"from zlib import crc32\nrisk = lambda texts: [{risk} for t in texts]")
        assert shell(f"{job['steps'][-1]['run'].strip()} && echo 0 || echo $?", tmp_path) == f"{status}\n"
        assert json.loads((tmp_path / "decision.json").read_text())["tasks"][0]["outcome"] == outcome


WITH_THE_COPY = """
import raysweep
from tests.tables import run

print(raysweep.__file__)
run("tune", "--space", "space.yaml", "--address", "none")
run("report")
trial = raysweep.open_results().trials["trial_id"][0]
run("predict", "--trial", trial, "--data", "notes.csv", "--to", "new.parquet", "--explain")
"""


def test_the_guides_family_is_one_file_and_one_entry(tmp_path):
    guide = section("contributing.md", "Adding a family")
    (_, source), (_, models) = blocks(guide)
    file, table, module, entry = re.search(
        r"Save it as `(.+?)`.*In `(.+?)`, import `(.+?)` and add `(.+?)`", guide, re.DOTALL
    ).groups()
    shutil.copytree(Path(raysweep.__file__).parent, tmp_path / "raysweep")
    (tmp_path / file).write_text(source)
    entered = (tmp_path / table).read_text().replace("\n}\n", f"\n    {entry}\n}}\n")
    (tmp_path / table).write_text(f"from raysweep.families import {module}\n{entered}")
    tiny_space(tmp_path, note_rows(160), task=yaml.safe_load(models), audit={"sample": 80})

    assert str(tmp_path) in shell(f"python <<'END'\n{WITH_THE_COPY}END", tmp_path, PYTHONPATH=str(ROOT))
    trial = pd.read_parquet(tmp_path / "results/trials").iloc[0]
    assert (trial["encoder"], trial["status"], trial["roc_auc"]) == ("sepsis words", "done", 1)
    assert set(pd.read_parquet(tmp_path / "results/leaderboard")["recommendation"]) == {"loo"}
    assert "sepsis words" in (tmp_path / "results/report/index.html").read_text()
    flagged = pd.read_parquet(tmp_path / "new.parquet")["predicted_positive"].str[0]
    assert flagged.tolist() == [bool(row["sick"]) for row in note_rows(160)]
