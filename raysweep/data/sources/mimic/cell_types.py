"""SQL that gives a cell of MIMIC its type, or null where it is empty or could be read in two ways."""

from typing import Literal

Kind = Literal["text", "whole", "number", "time"]
EXPECTED = {
    "whole": "a whole number",
    "number": "a number, with no mark that could stand for either thousands or decimals",
    "time": "a time as MIMIC writes it, such as 2150-01-31 14:05:00, in no other zone than UTC",
}
_SAS_AND_STATA = "['%d%b%Y:%H:%M:%S', '%d%b%Y %H:%M:%S', '%d%b%Y:%H:%M', '%d%b%Y %H:%M', '%d%b%Y']"
# This also keeps DuckDB from reading 23/10/64 as a day in the year 23, and from moving a time that has an offset.
_TIME = r"\d{4}\D\d\d?\D\d\d?([T ]+\d\d?:[\d:.]+ ?(Z|UTC|\+00(:?00)?)?)?"


def is_empty(cell: str) -> str:
    return rf"coalesce(trim({cell}) IN ('', 'NA', 'NaN', 'nan', 'NULL', 'null', '.', '\N'), true)"


def shows_decimal(cell: str, mark: str) -> str:
    return rf"(regexp_full_match(trim({cell}), '[-+]?[\d.,]*[{mark}]\d+') AND NOT {_grouped(f'trim({cell})', mark)})"


def converted(cell: str, kind: Kind, separator: str, decimal_marks: str) -> str:
    if kind == "text":
        return cell
    cell = f"trim({cell})"
    if kind == "time":
        return rf"""CASE WHEN regexp_full_match({cell}, '{_TIME}') THEN TRY_CAST({cell} AS TIMESTAMP)
                         WHEN regexp_matches({cell}, '^\d\d\pL{{3}}\d{{4}}')
                         THEN try_strptime({cell}, {_SAS_AND_STATA}) END"""
    if kind == "whole":  # R writes 12000000 as 1.2e+07
        exact = rf"NOT regexp_matches({cell}, '\.(\d*[1-9]|000$)|E') OR regexp_full_match({cell}, '\d\.\de\+07')"
        return f"CASE WHEN {exact} THEN TRY_CAST({cell} AS BIGINT) END"
    decimal = decimal_marks if len(decimal_marks) == 1 else ""
    with_commas = {".": f"replace({cell}, ',', '')", ",": f"replace({cell}, ',', '.')", "": "NULL"}[decimal]
    with_points = {".": cell, ",": f"replace({cell}, '.', '')", "": "NULL" if separator == ";" else cell}[decimal]
    text = f"""CASE WHEN {_grouped(cell, ",")} THEN {with_commas} WHEN {_grouped(cell, ".")} THEN {with_points}
                    WHEN regexp_matches({cell}, ',\\d{{3}}\\.') THEN replace({cell}, ',', '')
                    WHEN regexp_matches({cell}, '\\.\\d{{3}},') THEN replace(replace({cell}, '.', ''), ',', '.')
                    WHEN NOT {is_empty(cell)} THEN replace({cell}, ',', '.') END"""
    return f"TRY_CAST({text} AS DOUBLE)"


def _grouped(cell: str, mark: str) -> str:
    return rf"regexp_full_match({cell}, '[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+')"
