"""One cell's text goes in; out comes what it spells: nothing, a number or a date."""

import math
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from nnspec.ir.sources import Reading

MISSING = ("", "NA", "N/A", "NaN", "?")
# In any letter case these are missing among numbers. Among words they are words: Na is sodium.
MISSING_AMONG_NUMBERS = frozenset(
    "".join(letters)
    for word in ("na", "n/a", "nan")
    for letters in product(*zip(word, word.upper(), strict=True))
)

PLAIN_NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.A | re.I)
MEASURES = (
    r"°[CF]?|[µμ][gmsl]|[kcm]?[gmsl][²³]?|k?(?:Wh?|Pa|Hz|V)|h|min|days|years|lbs?|ft|mph|km/h|ppm|USD|EUR"
)
# One letter that touches its number, as in 4g, is more often a name.
_MEASURED = rf"(?: |(?=\D\D)|(?=°))(?:{MEASURES})"
# A quick test that spares most words the full one.
NUMBER_LIKE = re.compile(
    r"[-+−–－＋($€£¥₹.,．]*+ ?"
    rf"(?:\d(?:[-+−\d.,．，'’]++|[ eE](?=[-+−\d]))*+(?: ?[%$€£¥₹]|{_MEASURED})?\)?|(?i:inf|infinity))"
)
UNIT = re.compile(rf"[%$€£¥₹]|(?:{MEASURES})$", re.M)
# 1,234 and 1.234 are a little over one or a little over a thousand, according to the country.
EITHER_WAY = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}(?![\d.,eE])\D*")

_WIDE_FORMS = str.maketrans("０１２３４５６７８９．，＋－−–’", "0123456789.,+---'")
_TRAILING_MEASURE = re.compile(_MEASURED + "$")
_DRESSED = re.compile(r"([+-]?)(?:[$€£¥₹] ?)?([+-]?[\d.,][\d.,' eE+-]*?) ?([%$€£¥₹]?)")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:([,' ])\d{3}(?:\1\d{3})*|(?:,\d\d)+,\d{3})(?:\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([.' ])\d{3}(?:\1\d{3})*(?:,\d*)?"),
}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?"
_DATE = rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},?\ )?
    (?: [12]\d{{3}}[-/.][01]?\d[-/.][0-3]?\d | [12]\d{{3}}[-/](?:0\d|1[0-2])
      | [0-3]?\d[-/.][0-3]?\d[-/.][12]\d{{3}} | [0-3]?\d/[0-3]?\d/\d\d | [0-3]\d[-.][0-3]\d[-.]\d\d
      | {_DAY}\.?[-/\ ]?{_MONTH},?[-/\ ]?\d\d(?:\d\d)? | {_MONTH}[-\ ](?:{_DAY},?[-\ ])?\d{{4}}
      | \d{{4}}[年년]\ ?\d\d?[月월]\ ?\d\d?[日일] )"""
_TIME = r"[0-2]?\d:[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?(?:\ ?[ap]m)?(?:\ ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?))?"
DATE = re.compile(rf"{_DATE}(?:(?:t|,?\ ){_TIME})?|{_TIME}", re.I | re.X)


@dataclass(frozen=True)
class Spelling:
    """How a column writes its cells."""

    missing: tuple[str, ...] = ()  # beside MISSING
    decimal: str | None = None  # None: not known yet
    typed: bool = False  # the source stores real numbers, whose text has a point whatever `decimal` is

    @classmethod
    def of(cls, reading: Reading, typed: bool = False) -> "Spelling":
        return cls(reading.missing, reading.decimal, typed)

    @cached_property
    def missing_words(self) -> frozenset[str]:
        return frozenset((*MISSING, *map(tidy, self.missing)))

    @cached_property
    def missing_among_numbers(self) -> frozenset[str]:
        return self.missing_words | MISSING_AMONG_NUMBERS

    @cached_property
    def missing_numbers(self) -> list[float]:
        values = (number(word, ".") for word in self.missing)
        return [value for value in values if not math.isnan(value)]

    def number(self, word: str) -> float:
        if self.typed and PLAIN_NUMBER.fullmatch(word):
            return float(word)
        return number(word, self.decimal or ".")

    def mark_shown(self, words: Collection[str]) -> str | None:
        """The decimal mark under which more of a column's words are numbers, if most of them are."""
        marked = [word for word in words if "," in word or "." in word]
        marked = [word for word in marked if not (self.typed and PLAIN_NUMBER.fullmatch(word))]
        points, commas = (sum(not math.isnan(number(word, mark)) for word in marked) for mark in ".,")
        if points == commas or 2 * max(points, commas) <= len(marked):
            return None
        return "." if points > commas else ","


def tidy(cell: str) -> str:
    """The cell without what the eye cannot tell apart: padding, no-break spaces and the form of accents."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").replace("\u202f", " ")
        cell = cell.strip().strip("\ufeff\u200b")
    return cell.strip().rstrip("\0")


def number(word: str, decimal: str) -> float:
    """The value of a tidy word under that decimal mark, or NaN."""
    if decimal == "." and PLAIN_NUMBER.fullmatch(word):
        return float(word)
    if len(word) > 400 or not NUMBER_LIKE.fullmatch(word):
        return math.nan
    word = word.translate(_WIDE_FORMS)
    if word[0] == "(" and word[-1] == ")" and re.search(r"[.,$€£¥₹]", word):  # an accountant's minus
        word = "-" + word[1:-1]
    percent = word.endswith("%")
    word = _TRAILING_MEASURE.sub("", word)
    if dressed := _DRESSED.fullmatch(word):
        word = dressed[1] + dressed[2]
    if grouped := _GROUPED[decimal].fullmatch(word):
        word = word.replace(grouped[1] or ",", "")
    if decimal == ",":
        word = "" if "." in word else word.replace(",", ".")
    if not PLAIN_NUMBER.fullmatch(word):
        return math.nan
    return float(word) / 100 if percent else float(word)


def is_number(word: str) -> bool:
    """Whether it is one under either decimal mark."""
    return not (math.isnan(number(word, ".")) and math.isnan(number(word, ",")))
