"""What holds of any report: its figures are the stored ones, its pages agree, and its links open what they name.

Pages are read in a browser.
"""

import json
import re
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import raysweep
from tests.helpers import some

_READ = """() => {
  const all = (within, selector) => [...within.querySelectorAll(selector)];
  const text = (one) => one?.textContent.replace(/\\s+/g, " ").trim() ?? "";
  const texts = (within, selector) => all(within, selector).map(text);
  const tables = all(document, "figure:has(.exhibit)").map((figure) => {
    const headings = texts(figure, "thead th").slice(1);
    const rows = all(figure, "tbody tr:not(.group)").map((row) => ({
      ...Object.fromEntries(texts(row, "td").map((cell, place) => [headings[place], cell])),
      figures: texts(row, ".figure").join(" "), id: row.id, link: row.querySelector("a")?.getAttribute("href"),
    }));
    return [figure.id, rows];
  });
  return {
    tables: Object.fromEntries(tables),
    ids: all(document, "[id]").map((one) => one.id),
    links: all(document, "a, img, script, link[rel=stylesheet]").map((one) =>
      [one.getAttribute("href") ?? one.getAttribute("src"), text(one)]),
    sections: Object.fromEntries(all(document, "main > section").map((one) => [one.id, {
      title: text(one.querySelector("h2")), answer: text(one.querySelector("h2 + .answer")),
      tables: all(one, "figure:has(.exhibit)").map((figure) => figure.id),
    }])),
    cards: all(document, ".decision").map((card, place) => ({
      task: card.querySelector("h2").firstChild.data.trim(), model: text(card.querySelector("small")),
      headline: text(card.querySelector(".headline")), score: text(card.querySelector(".score")),
      rows: all(card, "tr").map((row) => texts(row, "th, td")),
      shares: all(document, `#why${place + 1} .shares tr`).map((row) => texts(row, "th, .figure")),
      said: text(document.querySelector(`#why${place + 1} .said`)),
      example: document.querySelector(`#why${place + 1} h3 a`)?.getAttribute("href"),
      title: text(document.querySelector(`#why${place + 1} h3 a`)),
    })),
  };
}"""
_NUMBER = re.compile(r"(?<![\w.-])-?\d[\d,]*(?:\.\d+)?%?(?![\w-]|\.\d)")
_KEYS = "trial_id config_id label predicted method question subgroup level".split()  # noqa: SIM905
_SHOWS = r"[Ss]how (?!nothing)|may be shown"
_MOST_JSD = "0.69"


def assert_agrees(page, out, report=None, sweep=None):
    report, pages = report or out / "report", {}
    for path in some(report.glob("*.html")):
        page.goto(path.as_uri())
        expect(page.locator(".example:empty")).to_have_count(0)
        pages[path.name] = page.evaluate(_READ)
    tables = {name: rows for one in pages.values() for name, rows in one["tables"].items()}
    files = {name: pd.read_csv(report / f"tables/{name}.csv") for name in tables}
    _downloads_are_as_stored(files, results := raysweep.open_results(out, sweep))
    _tables_are_as_downloaded(tables, files)
    _answers_are_from_their_tables(pages, files)
    for card in some(pages["index.html"]["cards"]):
        _card_is_as_the_tables(card, tables)
    _links_open_what_they_name(pages, tables, report)
    _viewer_is_as_the_rest(page, pages["index.html"]["cards"], tables, report)
    _risks_are_as_stored(results.instances, report)


def kept_cases(report):
    """By model."""
    scripts = (path.read_text() for path in report.glob("notes/*.js") if path.stem != "index")
    return {model["id"]: model["cases"] for model in (json.loads(one[one.index("(") + 1 : -3]) for one in scripts)}


def _numbers(frame):
    """A cell that a spreadsheet could take for a formula starts with an apostrophe."""
    return frame.map(lambda cell: pd.to_numeric(str(cell).lstrip("'"), errors="coerce")).to_numpy(float)


def _strangers(text, values):
    """The numbers in `text` that are not one of `values`, rounded."""

    def is_known(number):
        plain = number.rstrip("%").replace(",", "")
        scaled = values * (100 if number.endswith("%") else 1)
        return (np.abs(scaled - float(plain)) <= 0.5001 * 10.0 ** -len(plain.partition(".")[2])).any()

    return [number for number in _NUMBER.findall(text) if not is_known(number)]


def _keyed(frame, keys):
    return frame.assign(**{key: frame[key].astype(object).fillna("").astype(str) for key in keys})


def _downloads_are_as_stored(files, results):
    for name in files.keys() & {"leaderboard", "subgroup_leaderboard", "verdicts"}:
        given, stored = files[name], results.table(name)
        keys = [key for key in _KEYS if key in given]
        both = _keyed(given, keys).merge(_keyed(stored, keys), on=keys, suffixes=("", " stored"))
        assert len(both) == len(given), name
        for column in some(stored.select_dtypes("float").columns.intersection(given.columns)):
            wanted = pytest.approx(both[f"{column} stored"].to_numpy(), nan_ok=True)
            assert _numbers(both[[column]])[:, 0] == wanted, (name, column)
    if "table2_scores" in files:
        unfolded = results.trials[~results.trials["config_id"].isin(results.cross_validation["config_id"])]
        trials = pd.concat([unfolded, results.cross_validation]).dropna(subset="roc_auc")
        given = files["table2_scores"].query("not logodds_at_test").set_index("config_id")["roc_auc"].dropna()
        assert given.to_dict() == pytest.approx(trials.groupby("config_id")["roc_auc"].mean()[given.index].to_dict())


def _tables_are_as_downloaded(tables, files):
    for name, rows in tables.items():
        for row, values in zip(rows, _numbers(files[name]), strict=True):
            assert _strangers(row["figures"], values) == [], (name, row)


def _answers_are_from_their_tables(pages, files):
    for name, section in (pair for one in pages.values() for pair in one["sections"].items()):
        assert section["answer"].endswith(".") or name.startswith(("why", "warnings")), name
        if section["tables"]:
            values = np.concatenate([_numbers(files[table]).ravel() for table in section["tables"]])
            assert {one for one in _strangers(section["answer"], values) if "." in one or "%" in one} <= {_MOST_JSD}, (
                name
            )


def _rows_of(card, rows):
    model, _, seed = card["model"].partition(", seed ")
    return [
        row
        for row in rows
        if (row["Task"], re.sub(r", by \w+| ★", "", row["Model"])) == (card["task"], model.removesuffix(" ★"))
        and row.get("Seed", seed) == (seed or row.get("Seed", ""))
    ]


def _card_is_as_the_tables(card, tables):
    advised = _rows_of(card, tables.get("recommendations", ()))
    shown = {row["Show"] for row in advised} - {"show nothing"}
    assert bool(shown) == bool(re.search(_SHOWS, card["headline"])), card
    if len(shown) == 1 and "citations" not in card["headline"]:
        assert shown.pop() in card["headline"]
    board = _rows_of(card, tables.get("leaderboard", ()))
    for method, share, outcome in card["shares"]:
        own = [row for row in board if row["Method"] == method]
        assert share.rstrip("†") in [row["Replaced" if "†" in share else "Share"].split()[0] for row in own], card
        assert outcome not in ("passes", "fails") or ("yes", "no")[outcome == "fails"] in [
            row["Faithful"] for row in own
        ]
    if card["score"].startswith("Its ROC AUC"):
        score, *_ = _rows_of(card, tables["table2_scores"])
        tabled = [float(number) for number in _NUMBER.findall(score["ROC AUC"])[:3]]
        said = [float(number) for number in _NUMBER.findall(card["score"])[: len(tabled)]]
        assert said == pytest.approx(tabled, abs=0.0056)
    for cells in card["rows"][1:]:
        row = dict(zip(card["rows"][0], cells, strict=True))
        own = [
            one for one in advised if all(one.get(key, row[key]) == row[key] for key in row.keys() & {"Label", "By"})
        ]
        assert [one["Show"].removeprefix("show ") for one in own] == [row["Show"]] * (row["Show"] != "not tested")


def _links_open_what_they_name(pages, tables, report):
    rows = {row["id"]: row for own in tables.values() for row in own}
    for name, one in pages.items():
        assert len(one["ids"]) == len(set(one["ids"])), name
        for address, text in some(one["links"]):
            target = (parts := urlsplit(address)).path or name
            assert (report / target).is_file(), address
            assert not parts.fragment or parts.fragment in pages[target]["ids"], address
            if parts.fragment and parts.fragment in rows:
                assert rows[parts.fragment]["Answer"] == text
            elif section := parts.fragment and pages[target]["sections"][parts.fragment]:
                assert section["title"].startswith(text), address
            elif text in ("CSV", "LaTeX", "SVG", "PDF"):
                assert target.endswith(text[-3:].lower()), address


def _viewer_is_as_the_rest(page, cards, tables, report):
    def follow(address):
        page.goto(f"{report.as_uri()}/{address}")
        expect(page.locator("#shown h2")).to_be_visible()
        assert page.inner_text("#message") == ""
        return page.text_content("#shown h2 small").replace(" ★", "")

    linked = {row["link"]: row for rows in tables.values() for row in rows if row["link"] and "Model" in row}
    for address, row in linked.items():
        assert follow(address).startswith(f"{row['Task']} · {row['Model'].removesuffix(' ★')}")
    for card in (card for card in cards if card["example"]):
        assert follow(card["example"]) == f"{card['task']} · {card['model']}".replace(" ★", "")
        assert page.text_content("#shown .answer") == card["said"]
        assert page.text_content("#shown h2").startswith(f"{card['title']} ")
        if statuses := page.locator("#shown .status").all_inner_texts():
            is_advised = page.locator("#first option:checked").inner_text().startswith("Checked evidence")
            assert is_advised or (statuses[0] == "May be shown") == bool(re.search(_SHOWS, card["headline"]))


def _risks_are_as_stored(instances, report):
    for config, cases in kept_cases(report).items():
        own = instances[instances["config_id"] == config]
        # A pooled cross-validation has no rows of its own, and a visit has no risk.
        for case in cases if len(own) else ():
            risks = np.concatenate([rows["risk"].iloc[case["key"]] for _, rows in own.groupby("seed")])
            said = " ".join(re.findall(r"risk of (\d+%)", case["said"]) + [row[1] for row in case["labels"]])
            assert _strangers(re.sub(r"(under|over) \d+%", "", said), risks) == []
