import pytest

from raysweep.errors import InputError
from raysweep.space.load import Paths, built_in, load_space
from raysweep.sweep.plan import make_plan
from tests.helpers import some
from tests.tables import note_rows, tiny_space


@pytest.mark.parametrize("name", built_in("spaces"))
def test_built_in_spaces_load(name):
    assert load_space(name)[0].tasks


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("notes.epoch=2", r"at notes: unknown key 'epoch'\. Did you mean 'epochs'\?"),
        ("notes.epochs=two", r"at notes\.epochs: expected a valid integer"),
        ("notes.encoders=[bilstn]", r"at notes\.encoders\.0\.name: 'bilstn' is not one of .* Did you mean 'bilstm'\?"),
        ("notes.seeds=[1, 1]", "1 is listed twice"),
        ("audit.epsilon=.nan", r"at audit\.epsilon"),
        ("tasks.ward.lables=x", r"at tasks\.ward: unknown key 'lables'\. Did you mean 'labels'\?"),
        ("tasks.ward.source=tabel", r"Did you mean 'table'\?"),
        ("tasks.other.path=x", r"at tasks\.other\.text: this key is required"),
        ("tasks.ward=null", "at tasks: at least one entry"),
        ("notes.epochs", "expected KEY=VALUE"),
        ("notes.epochs.x=1", "not a mapping"),
    ],
)
def test_a_bad_key_gets_one_message(tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        load_space(str(tiny_space(tmp_path)), [override])


def test_yaml_keeps_names_as_typed_and_refuses_a_repeated_key(tmp_path):
    path = tmp_path / "s.yaml"
    path.write_text("tasks:\n  2024: {path: a, text: no, labels: [007, 1.50]}\nnotes: {learning_rate: 1e-2}\n")
    space = load_space(str(path))[0]
    assert (space.tasks["2024"].text, space.tasks["2024"].labels, space.notes.learning_rate) == (
        "no",
        ["007", "1.50"],
        0.01,
    )
    path.write_text(path.read_text() + "notes: {}\n")
    with pytest.raises(InputError, match=r"s\.yaml, line 4: .*'notes' is given twice"):
        load_space(str(path))


def ids(folder, *overrides, rows=None):
    """Every id in a small sweep, by what it is the id of."""
    space, path = load_space(str(tiny_space(folder, rows, notes={"attention": ["dot", "logodds"]})), overrides)
    manifest = make_plan(space, Paths(path, None), folder).manifest
    found = {"cohort": manifest.tasks["ward"].cohort_id, "tokens": manifest.tasks["ward"].inputs_id}
    for trial in some(manifest.cards):
        name = "bow" if trial.is_reference else f"{trial.attention} {trial.seed}"
        found[name] = trial.trial_id
        found |= {f"{name} {analysis}": entry.analysis_id for analysis, entry in trial.analyses.items()}
    return found


def test_ids_are_pinned(tmp_path):
    """Stored results are found by these. A change here strands them, so it must be a deliberate new revision."""
    assert ids(tmp_path, "audit.adversary=search", "notes.tokens=paper", "notes.vectors=null") == {
        "cohort": "2859fd66d888b4639baf",
        "tokens": "81cce9edfb01d25740e3",
        "bow": "c5045d676051a799a3c2",
        "bow erasure": "8fedd55ce72f2822be2d",
        "bow calibrated": "922c3d1019c3acf41b58",
        "bow drops": "396430605a986e6aa32c",
        "dot 0": "ec347de3d2be5f3851df",
        "dot 0 attention": "a7f9af2a4d2bbd002ac5",
        "dot 0 gradient": "d2f176b9faca4ee4d173",
        "dot 0 permutation": "e0cc061b28f014afe6d6",
        "dot 0 adversary": "81343385f25a9fc561d1",
        "dot 0 search": "3ab2693d0efa4d48df95",
        "dot 0 logodds": "3f560f8f125b064ea3f5",
        "dot 0 capped": "271c6ed81d6bca4ab686",
        "dot 0 unique": "299f648bda91b01d21a0",
        "dot 0 erasure": "2cec904ed60fafcdd02d",
        "dot 0 calibrated": "7ea2e2cf47677308e67d",
        "dot 0 drops": "591ed42e415ae18df2e5",
        "logodds 0": "2c1932d4d25cbe28350f",
        "logodds 0 attention": "a9103d22e69cf7174421",
        "logodds 0 gradient": "d51974511be17d1b02b6",
        "logodds 0 permutation": "3af9671d9f00a40c6657",
        "logodds 0 adversary": "f442795d377d436d53bd",
        "logodds 0 search": "7e48170b90c0b87c5a10",
        "logodds 0 capped": "9e4236bedb4dd7f4fdc3",
        "logodds 0 unique": "5391a084c079b1b0e4a5",
        "logodds 0 erasure": "81e44962e485e4f559c9",
        "logodds 0 calibrated": "9b5a8c4d3d00b3190fb0",
        "logodds 0 drops": "aedde37fd1c56dd4f339",
    }


LOOKS = {"bow drops", "dot 0 drops", "logodds 0 drops"}


@pytest.mark.parametrize(
    ("override", "changed"),
    [
        ("resources.token_cap=100", set()),
        ("tasks.ward.subgroups=[old]", LOOKS),
        ("notes.attention_size=9", set()),
        ("notes.learning_rate=5e-2", set()),
        ("notes.seeds=[1, 0]", set()),
        (
            "audit.epsilon=0.02",
            {f"{name} 0 {part}" for name in ("dot", "logodds") for part in ("adversary", "capped", "unique")},
        ),
        ("audit.sample=50", {"bow erasure", "dot 0 erasure", "logodds 0 erasure", *LOOKS}),
        ("margins.faithful=0.6", LOOKS),
        ("margins.helps=0.1", set()),
        ("audit.permutations=5", {"dot 0 permutation", "logodds 0 permutation"}),
    ],
)
def test_a_setting_changes_only_the_ids_that_depend_on_it(tmp_path, override, changed):
    before, after = ids(tmp_path), ids(tmp_path, override)
    assert {name for name in before if before[name] != after[name]} == changed


def test_log_odds_follow_the_regression(tmp_path):
    before, after = ids(tmp_path), ids(tmp_path, "notes.regression.c=7")
    following = {name for name in before if "bow" in name or "logodds" in name}
    assert {name for name in before if before[name] != after[name]} == following


def test_editing_one_note_changes_every_id_and_moving_the_file_none(tmp_path):
    rows, before = note_rows(), ids(tmp_path)
    rows[5]["text"] += "!"
    assert not set(ids(tmp_path, rows=rows).values()) & set(before.values())
    (tmp_path / "elsewhere").mkdir()
    assert ids(tmp_path / "elsewhere") == before
