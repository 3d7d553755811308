"""Undoes what mail, web pages and CI services do to a log."""

import html
import re

_BREAK = re.compile(r"<br ?/?>|</(?:p|div|li|tr)>", re.IGNORECASE)
# Only tags that no C++ template argument looks like.
_TAG = re.compile(
    r"</[a-z]{1,10}>|<(?:pre|code|tt|div|span|wbr)>|<[a-z]{1,10} [\w-]{1,20}=[^<>\n]{0,999}>", re.I
)
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|apos|nbsp|#\d{1,7}|#[xX][\da-fA-F]{1,6});")
_SHAPE_PARTS = re.compile(r"(\d+)|(\s+)|(.)")
_MAX_PREFIX = 200


def without_html(text: str) -> str:
    if "<" in text:
        text = _TAG.sub("", _BREAK.sub("\n", text))
    return unescaped(text)


def unescaped(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]).replace("\xa0", " "), text)


def prefix_pattern(prefix: str) -> re.Pattern[str]:
    """Matches, at the start of any line, a prefix that differs from this one only in numbers and spacing."""
    parts = (
        r"\d++" if digits else r"[ \t]*+" if spaces else re.escape(other)
        for digits, spaces, other in _SHAPE_PARTS.findall(prefix.strip()[:_MAX_PREFIX])
    )
    return re.compile(r"^[ \t]*+" + "".join(parts), re.MULTILINE)
