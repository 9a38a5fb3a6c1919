"""Spaces as people type and save them."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from raysweep.errors import InputError
from raysweep.space.load import load_space
from tests.public_names import space_keys

CLEAN = """\
tasks:
  réadmission:
    source: table
    path: notes.csv
    text: Compte rendu
    labels: [007, no]
    date_order: dmy
notes:
  encoders: [cnn, {transformer: bert, frozen: false}]
  learning_rate: 0.005
  max_tokens: 20000
  regression:
    penalty: l2
    c:
      - 0.5
      - 2
audit:
  tight_bound: true
"""

FORMS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "Notepad's Unicode": lambda text: text.encode("utf-16"),
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "title": lambda text: f"# Our study\n---\n{text}",
    "empty rows": lambda text: text.replace("\n", "\n\n  \n"),
    "decimal commas": lambda text: text.replace("0.", "0,"),
    "thousands": lambda text: text.replace("20000", "20,000"),
    "thousands with a point": lambda text: text.replace("20000", "20.000"),
    "keys": lambda text: text.replace("tasks", "Tasks").replace("learning_rate", "Learning Rate").replace("_o", "-o"),
    "more keys": lambda text: text.replace("source", "Source").replace("transformer", "Transformer"),
    "capitals": lambda text: text.replace("l2", "L2").replace("dmy", "DMY").replace("cnn", "CNN").replace("tab", "Tab"),
    "yes": lambda text: text.replace("true", "Yes").replace("false", "FALSE"),
}


def load(folder, content, *overrides):
    (folder / "space.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_space(str(folder / "space.yaml"), overrides)[0]


@pytest.mark.parametrize("form", FORMS)
def test_a_space_as_people_save_it_is_the_same_space(tmp_path, form):
    for overrides in ([], ["notes.learning_rate=0.1", "tasks.réadmission.group=mrn"]):
        assert load(tmp_path, FORMS[form](CLEAN), *overrides) == load(tmp_path, CLEAN, *overrides)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("      - 0.5\n      - 2", "      [0,5, 2]", "line 15: this comma could be read in two ways"),
        ("      - 0.5\n      - 2", "      [0,001]", "line 15: this comma"),
        ("      - 0.5\n      - 2", "      1,5", r"at notes\.regression\.c: this comma"),
        ("0.005", "1,005", r"at notes\.learning_rate: this comma"),
        ("  max", "\tmax", "line 11: .* Use spaces"),
        ("tasks:", "Our study\ntasks:", "line 2: .* must start with #"),
        ("notes.csv", r'"C:\data\notes.csv"', "line 4: .* Windows path"),
        ("[cnn, {transformer: bert, frozen: false}]", "cnn; bilstm", "square brackets"),
        ("  max_tokens", "  Learning Rate: 1\n  max_tokens", "learning_rate is listed twice"),
    ],
)
def test_what_is_ambiguous_or_not_yaml_is_refused_with_its_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, CLEAN.replace(old, new))


SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)
KEYS = sorted(space_keys())
SCALARS = st.sampled_from([None, "", "0", "1", "-1", "0,5", "1e999", "nan", "true", "cnn", "x: y", "a:b", "é", "\0"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([key.split(".")[-1] for key in KEYS]), inner, max_size=3)
    ),
    max_leaves=5,
)


@SEEDED
@given(key=st.sampled_from(KEYS), value=VALUES)
def test_any_value_under_any_key_gives_a_space_or_one_line(tmp_path_factory, key, value):
    override = f"{key.replace('tasks.*', 'tasks.réadmission')}={yaml.safe_dump([value], default_flow_style=True)[1:-2]}"
    try:
        assert load(tmp_path_factory.getbasetemp(), CLEAN, override).tasks
    except InputError as refusal:
        assert "\n" not in str(refusal).replace(override, "")


@SEEDED
@given(
    place=st.integers(0, len(CLEAN)), removed=st.integers(0, 20), added=st.text("[]{}&*!:,-?#\"'\n\t <a1", max_size=4)
)
def test_a_mistyped_file_gives_a_space_or_a_message(tmp_path_factory, place, removed, added):
    try:
        assert load(tmp_path_factory.getbasetemp(), CLEAN[:place] + added + CLEAN[place + removed :]).tasks
    except InputError as refusal:
        assert "space.yaml" in str(refusal)


@SEEDED
@given(
    rate=st.floats(1e-9, 10),
    seeds=st.lists(st.integers(0, 2**32 - 1), min_size=1, unique=True),
    name=st.text(min_size=1),
)
def test_values_come_back_as_they_were_written(tmp_path_factory, rate, seeds, name):
    task = {"path": "a.csv", "text": f"{name}.", "labels": [name]}
    written = yaml.safe_dump({"tasks": {"a": task}, "notes": {"learning_rate": rate, "seeds": seeds}})
    space = load(tmp_path_factory.getbasetemp(), written)
    assert (space.notes.learning_rate, space.notes.seeds, space.tasks["a"].labels) == (rate, seeds, [name])


@pytest.mark.parametrize(
    ("override", "wanted"),
    [
        ("notes.seeds=[0,1, 2]", [0, 1, 2]),
        ("tasks.réadmission.labels=[4280, 0389]", ["4280", "0389"]),
        ("tasks.réadmission.labels=[4280,0389]", ["4280", "0389"]),
        ("notes.epochs=2.0", 2),
        ("audit.sample=2,000", 2000),
        ("notes.epochs=2.000", None),
        ("notes.batch_size=1.024", None),
        ("notes.seeds=[1,000, 2]", None),
        ("temporal.lambda_aware=[0,1, 2]", None),
        ("notes.search={ranges: {weight_decay: [0,1, 1]}}", None),
    ],
)
def test_a_mark_among_digits_is_read_where_the_key_leaves_one_meaning(tmp_path, override, wanted):
    if wanted is None:
        with pytest.raises(InputError, match=r"this (point|comma) could"):
            load(tmp_path, CLEAN, override)
        return
    found = load(tmp_path, CLEAN, override).model_dump()
    for key in override.partition("=")[0].split("."):
        found = found[key]
    assert found == wanted


def test_a_column_may_be_named_by_a_number_from_python():
    assert load_space({"tasks": {"a": {"path": "a", "text": 0, "labels": [4280]}}})[0].tasks["a"].labels == ["4280"]
