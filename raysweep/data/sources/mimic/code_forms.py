"""ICD codes that were saved as numbers. 0389 is sepsis, and 389 is hearing loss."""

from pathlib import Path

import duckdb

from raysweep.errors import InputError

# An all-digit ICD-10 procedure has seven characters, so its zeros can be put back. ICD-9's vary in length.
CLEAN_CODE = r"""CASE WHEN icd_version = 10 AND regexp_full_match(trim(code), '\d{4,6}') THEN lpad(trim(code), 7, '0')
                      ELSE upper(replace(trim(code), '.', '')) END"""
_ANY = r".*\dE\+\d+|\d+,\d+|\d\d?"
_DAMAGED = {
    # No patient is given these as they stand, and with their zeros they are common infections.
    "diagnoses_icd": rf"(?i){_ANY}|(\d\d?|\d{{4,}})\.\d*|(38\d|845|381[12]|384[0234]|7054)",
    "procedures_icd": rf"(?i){_ANY}|(\d|\d{{3,}})\.\d*",
}
_SURELY_SOME = 300  # distinct codes; about one in thirty starts with a zero


def check_code_forms(connection: duckdb.DuckDBPyConnection, table: str, path: Path) -> None:
    """`table` holds each code as it was `written`."""
    every = f"SELECT written FROM {table} WHERE written NOTNULL"
    ((damaged, numeric, with_zero),) = connection.execute(
        rf"""SELECT count(*) FILTER (regexp_full_match(written, ?) AND '0' || written NOT IN ({every})),
                    count(DISTINCT written) FILTER (regexp_matches(written, '^\d')),
                    count(*) FILTER (starts_with(written, '0'))
             FROM {table} WHERE icd_version = 9 OR contains(written, '+')""",
        [_DAMAGED[table]],
    ).fetchall()
    if damaged or (numeric >= _SURELY_SOME and not with_zero):
        raise InputError(
            f"{path}: its ICD codes were saved as numbers, as when 0389 becomes 389, and which zeros were lost cannot "
            "be told. Use the file as it was downloaded, or load the codes as text before saving it."
        )
