"""The manual's references agree with the code, and its commands run as they are written."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import get_args

import pandas as pd
import pytest
import yaml

from raysweep import limits
from raysweep.jobs import TABLES
from raysweep.space import schema
from raysweep.space.load import built_in
from tests.helpers import some
from tests.pages import assert_usable
from tests.public_names import flags, space_keys
from tests.tables import Printed, clean_environment, run, run_alone

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *some(ROOT.glob("docs/*.md")))}


def text_of(page):
    return PAGES[page].read_text()


def in_backticks(text):
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`[^`\n]+`", text))))


def section(page, heading):
    return re.search(rf"^#+ {heading}.*?(?=^#+ |\Z)", text_of(page), re.MULTILINE | re.DOTALL)[0]


def table_rows(text, first_heading):
    tables = re.findall(rf"^\| {first_heading} \|.*\n\|[-|]+\n((?:\|.*\n)+)", text, re.MULTILINE)
    return [re.split(r"(?<!\\)\|", row)[1:-1] for table in tables for row in table.splitlines()]


def first_cells(text, first_heading):
    return in_backticks(" ".join(row[0] for row in some(table_rows(text, first_heading))))


def test_the_space_reference_has_every_key_and_no_other():
    keys = {key.split(".")[-1] for key in some(space_keys())}
    assert keys - in_backticks(text_of("space.md")) == set()
    assert first_cells(text_of("space.md"), "Key") - keys == set()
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


def test_the_table_reference_has_every_column_and_no_other():
    columns = {name for table in TABLES.values() for name in table.names}
    assert (columns | set(TABLES)) - in_backticks(text_of("store.md")) == set()
    for name in some(name for name in TABLES if not re.match("controls|label_instances|external_", name)):
        assert first_cells(section("store.md", f"`{name}`"), "Columns") <= set(TABLES[name].names)
    in_prose = in_backticks(section("store.md", "`label_instances`")) - set(TABLES)
    assert set(some(in_prose)) <= set(TABLES["label_instances"].names)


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
    bounds = {re.sub(r"\[.*\]", "", name).replace(">=", "==") for name in (*project["dependencies"], *extras)}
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


def follow(text, folder, **environment):
    """Save each YAML block as space.yaml, and run each block of shell or Python. Returns what they printed."""
    printed = ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "yaml":
            (folder / "space.yaml").write_text(block)
        elif language in ("sh", "python"):
            printed += shell(block if language == "sh" else f"python <<'END'\n{block}END", folder, **environment)
    return printed


def test_the_readme_and_the_tutorial_run_from_a_wheel(tmp_path, page):
    """The wheel borrows its dependencies from here, and `full` is dry."""
    first_screen, _, rest = text_of("README.md").partition("\n## ")
    install, *demo = re.search(r"```sh\n(.*?)```", first_screen, re.DOTALL)[1].splitlines()
    pip = {"PIP_TARGET": str(tmp_path / "site"), "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_INDEX": "1"}
    shell(install, ROOT, **pip)
    installed = {"PATH": f"{tmp_path}/site/bin:", "PYTHONPATH": str(tmp_path / "site"), "RAYSWEEP_ADDRESS": "none"}
    assert str(tmp_path) in shell("python -c 'import raysweep; print(raysweep.__file__)'", tmp_path, **installed)

    assert "do drive the prediction" in follow(text_of("tutorial.md"), tmp_path, **installed)
    assert "trained 0" in follow(section("README.md", "Sweep a table"), tmp_path, **installed)
    run("hospital", "--to", tmp_path / "small", "--set", "patients=600", "--set", "words=20")
    on_mimic = section("README.md", "Reproduce the papers").replace("/path/to/mimic", "small --dry-run")
    assert "Nothing was run" in follow(on_mimic.replace("python -m raysweep.report", ""), tmp_path, **installed)
    assert rest.count("```sh") == 2  # so that no block goes untried

    # The demo's leading models are as they always are. It is spared the others, and most of its embedding's epochs.
    shorter = "demo --set notes.attention=additive --set temporal.epochs=1"
    printed = shell(
        "\n".join(demo).replace("demo", shorter, 1), tmp_path, RAYSWEEP_OUT=str(tmp_path / "demo"), **installed
    )
    assert re.search(r"readmission .*★: Show (contribution or )?attention", printed)
    assert re.search(r"hip_complication .*★: Show contribution, not attention", printed)
    faithful = pd.read_parquet(tmp_path / "demo/verdicts").query("question == 'faithful' and attention == 'additive'")
    assert dict(zip(faithful["task"], faithful["answer"], strict=True)) == {
        "readmission": "yes",
        "hip_complication": "no",
    }
    made = shell("make demo --no-print-directory --dry-run --assume-old=install BIN=.", ROOT).replace(
        "./python -m raysweep.", "raysweep "
    )
    assert made.splitlines() == [line.partition("#")[0].strip() for line in demo]
    for name in ("index", "embeddings"):
        assert_usable(page, tmp_path / f"demo/report/{name}.html")
