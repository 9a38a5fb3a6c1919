"""Notes that were exported as RTF or HTML."""

import re

import pandas as pd

from raysweep.data.tables.table import Table

RTF = r"^\s*\{\\rtf|\\(?:par|pard|fs\d+|cf\d+)\b"
HTML = r"(?i)</[a-z][\w:]*>|<(?:br|p|div|html)(?: [^<>]*)?/?>|&(?:nbsp|gt|lt|amp|quot|#\d+);"
_NEED_NO_END = ("br", "p", "div", "html", "body", "hr", "li", "td", "tr", "img", "meta", "link", "col")


def without_markup(table: Table, column: str) -> pd.Series:
    """A plain note among them stays as it is, with its braces and its "<5"."""
    from inscriptis import get_text
    from striprtf.striprtf import rtf_to_text

    texts = table.text(column).copy()
    is_rtf = texts.str.contains(RTF)
    for place, text in texts[is_rtf | texts.str.contains(HTML)].items():
        try:
            texts[place] = (
                rtf_to_text(text, errors="replace") if is_rtf[place] else get_text(_with_text_escaped(text))
            ).strip()
        except (ValueError, LookupError):
            table.refuse(texts.index == place, column, "this note's markup is damaged, and cannot be stripped")
    return texts


def _with_text_escaped(text: str) -> str:
    """A parser would take "BP<baseline" or "<unresponsive>" for a tag, and drop it with what follows."""
    names = {*_NEED_NO_END, *re.findall(r"</([a-z][\w:]*)>", text.lower())}

    def kept_if_a_tag(found: re.Match[str]) -> str:
        is_tag = found[1] and (found[1].lower() in names or found[0].endswith("/>"))
        return found[0] if is_tag else "&lt;" + found[0][1:]

    return re.sub(r"(?i)<(?![!?])(?:/?([a-z][\w:]*)(?:\s[^<>]*=[^<>]*)?\s*/?>)?", kept_if_a_tag, text)
