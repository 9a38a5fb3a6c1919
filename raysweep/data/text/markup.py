"""Notes that were exported as RTF or HTML."""

import html
import re

import pandas as pd

from raysweep.data.tables.table import Table

RTF = r"^\s*\{\\rtf|(?:^|[^\\:])\\pard?\b"
_TAG = r"(?i)</[a-z][\w:]*>|<(?:br|p|div|html)(?: [^<>]*)?/?>"
HTML = _TAG + r"|&(?:nbsp|gt|lt|amp|quot|#\d+);"
DAMAGED = "this note's markup is damaged, and cannot be stripped"
_NO_TEXT = r"<!--.*?-->|<!doctype[^<>]*>|<\?xml[^<>]*>|<!\[(?:end)?if[^<>]*>"
_NEED_NO_END = ("br", "p", "div", "html", "body", "hr", "li", "td", "tr", "img", "meta", "link", "col")


def without_markup(table: Table, column: str) -> pd.Series:
    texts = table.text(column).copy()
    for place, text in texts[texts.str.contains(RTF) | texts.str.contains(HTML)].items():
        if (stripped := plain(text)) is None:
            table.refuse(texts.index == place, column, DAMAGED)
        texts[place] = stripped
    return texts


def plain(text: str) -> str | None:
    """None if its markup is damaged. A plain note stays as it is, with its braces and its "<5"."""
    try:
        if re.search(RTF, text):
            from striprtf.striprtf import rtf_to_text

            return rtf_to_text(text, errors="replace").strip()
        return _without_tags(text).strip() if re.search(HTML, text) else text
    except (ValueError, LookupError):
        return None


def _without_tags(text: str) -> str:
    """A parser would take "BP<baseline" or "<unresponsive>" for a tag, and drop it with what follows."""
    from inscriptis import get_text
    from lxml.html.defs import tags

    if not re.search(_TAG, text):
        return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)
    text = re.sub(r"(?s)<!\[CDATA\[(.*?)\]\]>", lambda section: html.escape(section[1]), text)
    text = re.sub(f"(?is){_NO_TEXT}", "", text)
    names = {*_NEED_NO_END, *re.findall(r"</([a-z][\w:]*)>", text.lower())}

    def as_parsed(tag: re.Match[str]) -> str:
        name = (tag[1] or "").lower()
        if not (name in names or (name and tag[0].endswith("/>"))):
            return "&lt;" + tag[0][1:]
        # XML's elements each hold a part of the note, even where HTML would hide one of that name.
        return tag[0] if name in tags - {"title", "head"} else "<br>"

    return get_text(re.sub(r"(?i)<(?:/?([a-z][\w:]*)(?:\s[^<>]*=[^<>]*)?\s*/?>)?", as_parsed, text))
