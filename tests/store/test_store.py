import stat

import pandas as pd
import pyarrow as pa
import pytest

from raysweep.errors import InputError, StorageError
from raysweep.jobs import TABLES
from raysweep.jobs.fit import TRIALS
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import create_store


def test_a_part_counts_only_once_its_record_is_written_and_is_then_never_replaced(tmp_path):
    store = create_store(ArrowFiles(str(tmp_path)), TABLES)
    (tmp_path / "parts/trial/a/second.parquet").mkdir(parents=True)  # makes the second write fail
    with pytest.raises(StorageError, match=r"could not write parts/trial/a/second\.parquet"):
        store.put("trial", "a", {}, first=pa.table({"x": [1]}), second=pa.table({"x": [1]}))
    assert not store.has("trial", "a")
    assert not list(tmp_path.rglob(".*"))
    for value in (2, 3):
        store.put("trial", "a", {"value": value}, first=pa.table({"x": [value]}))
    assert (store.record("trial", "a"), store.table("trial", "a", "first").to_pydict()) == ({"value": 2}, {"x": [2]})


def test_a_table_opens_when_empty_mid_write_and_with_files_of_an_older_schema(tmp_path):
    create_store(ArrowFiles(str(tmp_path)), TABLES)
    assert list(pd.read_parquet(tmp_path / "trials")) == TRIALS.names
    (tmp_path / "trials/.part-1.parquet.ab12").write_bytes(b"half")
    pd.DataFrame({"trial_id": ["0"]}).to_parquet(tmp_path / "trials/part-0.parquet")
    assert pd.read_parquet(tmp_path / "trials").shape == (1, len(TRIALS))


def test_a_new_store_is_for_its_owner_alone(tmp_path):
    create_store(ArrowFiles(str(tmp_path / "a" / "out")), TABLES)
    assert stat.S_IMODE((tmp_path / "a" / "out").stat().st_mode) == 0o700


def test_a_newer_format_and_someone_elses_folder_are_refused(tmp_path):
    (tmp_path / "report").mkdir()
    with pytest.raises(InputError, match="its 'report' is not raysweep's"):
        create_store(ArrowFiles(str(tmp_path)), TABLES)
    (tmp_path / "format.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="format 99"):
        create_store(ArrowFiles(str(tmp_path)), TABLES)
