"""The report replaces its own files, and no others."""

import shutil

import pytest

from raysweep.errors import InputError
from raysweep.report.folder import Folder
from raysweep.store.files import ArrowFiles
from tests.helpers import some
from tests.tables import run

MINE = ["slides.key", "tables/edited.csv", "figures/mine.svg", "notes/ideas.js", "draft/index.html"]


def held(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("listed", [True, False])
def test_a_users_files_stay_and_an_earlier_reports_notes_go(private, tmp_path, listed):
    out = shutil.copytree(private[0], tmp_path / "out", ignore=shutil.ignore_patterns("report"))
    report = shutil.copytree(private[2]["--show-text"], out / "report")
    if not listed:  # as version 1.0 left it
        for pattern in ("raysweep-files.txt", "*.tex", "*.bib", "[dtv]*.js", "figures/*.pdf", "figures/*.tex"):
            for path in some(report.glob(pattern)):
                path.unlink()
    for name in MINE:
        (report / name).parent.mkdir(exist_ok=True)
        (report / name).write_text("mine")
    run("report", "--out", out)
    assert held(report) == held(private[2][None]) | set(MINE)
    assert not any(b"Quillfeather" in (report / name).read_bytes() for name in held(report))


def test_a_users_file_is_not_written_over(tmp_path):
    (page := tmp_path / "report/index.html").parent.mkdir()
    page.write_text("mine")
    with pytest.raises(InputError, match=r"report/index\.html is not raysweep's"):
        Folder(ArrowFiles(str(page.parent))).write({"index.html": b"new", "style.css": b""})
    assert (page.read_text(), held(page.parent)) == ("mine", {"index.html"})


def test_a_report_that_goes_elsewhere_writes_nothing_among_the_results(boxed, tmp_path):
    out = shutil.copytree(boxed / "sentences", tmp_path / "out", ignore=shutil.ignore_patterns("report"))

    def state():
        return {path: path.stat().st_mtime_ns for path in (out, *out.rglob("*"))}

    before = state()
    for folder, options in (("own", []), ("own", []), ("shared", ["--aggregate"])):
        assert f"{tmp_path}/{folder}/index.html" in run("report", "--out", out, "--to", tmp_path / folder, *options)
    assert held(tmp_path / "own") == held(boxed / "sentences/report")
    for folder, options, cause in ((out, [], "a results folder"), (tmp_path / "own", ["--aggregate"], "new or empty")):
        assert cause in run("report", "--out", out, "--to", folder, *options, expect=2)
    assert state() == before
