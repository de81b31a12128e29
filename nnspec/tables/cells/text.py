"""One cell's text goes in; out comes what it spells: nothing, or a number with its unit."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, cast

from nnspec.ir.sources import Reading
from nnspec.tables.table import Notation


class _Lazy:
    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = getattr(re.compile(*self._arguments), name)
        return vars(self)[name]


def lazy_pattern(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Compiled when it is first used. Most runs use few, and together they would slow every start."""
    return cast(re.Pattern[str], _Lazy(pattern, flags))


MISSING = ("", "NA", "N/A", "NaN", "?")
# These are missing among numbers and dates. Among words they are words: Na is sodium, and - is a test result.
MISSING_AMONG_NUMBERS = frozenset(
    [
        *(
            "".join(c)
            for word in ("na", "n/a", "nan")
            for c in product(*zip(word, word.upper(), strict=True))
        ),
        *(case(word) for word in ("null", "missing", "n.a.") for case in (str, str.upper, str.title)),
        *("-", "--", "---", "–", "—", "−", ".", "..", "#N/A", "\\N", "<NA>", "(null)", "[NULL]", "NaT"),
    ]
)

PLAIN_NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.A | re.I)
CODE = re.compile(r"0\d+", re.A)  # as in 02134
MEASURES = (
    r"°[CF]?|[µμn][gmsl]|[kcm]?[gmsl][²³]?|m?L|[kmMG]?(?:Wh?|Pa|Hz|V)|mA|[kMGT]B|h|hrs?|hours?|mins?|secs?"
    r"|days?|weeks?|months?|years?|lbs?|oz|ft|in|mi|miles?|mph|km/h|m/s|m?g/d?[lL]|ppm|kcal|rpm|psi|bar"
    r"|USD|EUR|GBP|CHF"
)
CURRENCIES = frozenset(["$", "€", "£", "¥", "₹", "CHF"])
DURATION = "h:m:s"  # the unit of 1:30:00 and of 1h 30m, which are read as seconds
CLOCK = "m:s"  # that of 1:30, which is 90 of the smaller unit, whichever that is
_SAME_UNIT = {"USD": "$", "EUR": "€", "GBP": "£", "l": "L", "ml": "mL", "sec": "s", "hr": "h", "hour": "h"}
_SAME_UNIT |= {"mile": "mi"}

_WIDE_FORMS = str.maketrans("０１２３４５６７８９．，＋－−–’＜＞", "0123456789.,+---'<>")
_FIGURE = lazy_pattern(
    r"(?P<bound>(?:[<>]=?|[≤≥]) ?)?(?P<sign>[+-]?)(?:(?P<currency>[$€£¥₹]|(?:USD|EUR|GBP|CHF)(?= )) *)?"
    r"(?P<inner>[-+]?)(?P<digits>[.,]?\d(?:[\d.,']++| (?=\d))*+)(?P<power>[eE][+-]?\d+)?"
    r"(?P<minus>-?)"
    # One letter that touches its number, as in 4g, is more often a name.
    rf"(?: ?(?P<symbol>[%$€£¥₹])|(?: |(?=\D\D)|(?=°))(?P<measure>{MEASURES}))?",
    re.A,
)
_BRACKETED = lazy_pattern(r"([$€£¥₹]?) *\( *([^()+-]+?) *\)( ?[%$€£¥₹])?")  # an accountant's minus
_ZERO_AMOUNT = lazy_pattern(r"([$€£¥₹]) *-|- *([$€£¥₹])")  # and an accountant's zero
_UNDER_POINT = lazy_pattern(
    r"\d*\.?\d*|[1-9]\d{0,2}(?:([,' ])\d{3}(?:\1\d{3})*|(?:(,)\d\d)+,\d{3})(?:\.\d*)?"
)
_UNDER_COMMA = lazy_pattern(r"\d*,?\d*|[1-9]\d{0,2}([.' ])\d{3}(?:\1\d{3})*(?:,\d*)?")
_CLOCK = lazy_pattern(r"(-?)(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?", re.A)
_SPAN = lazy_pattern(
    r"P?(?:(\d+) ?d(?:ays?)?)?[T, ]*(?:(\d+(?:\.\d+)?) ?h(?:ours?|rs?)?)?[, ]*"
    r"(?:(\d+(?:\.\d+)?) ?m(?:inutes?|ins?)?)?[, ]*(?:(\d+(?:\.\d+)?) ?s(?:econds?|ecs?)?)?",
    re.A | re.I,
)
_UNKNOWN_UNIT = lazy_pattern(r"[-+<>−]? ?\d[\d.,]* ?([^\s\d.,:+-]\S{0,15}(?: [^\W\d]{1,4})?)")
# A quick test that spares most words the full one.
NUMBER_LIKE = lazy_pattern(r"[-+−–－＋($€£¥₹.,．<>≤≥＜＞= ]*+(?:\d|(?i:inf)|$)|(?:USD|EUR|GBP|CHF) |PT?\d")
# 1,234 and 1.234 are a little over one or a little over a thousand, according to the country.
EITHER_WAY = lazy_pattern(r"\D*[1-9]\d{0,2}[.,]\d{3}(?![\d.,eE])\D*")


class Figure(NamedTuple):
    """A number as it is written."""

    point: float  # its value if the decimal mark is a point; NaN if it cannot be one
    comma: float
    unit: str = ""
    grouping: str = ""  # the mark between its thousands, where that is certain
    may_be_label: bool = False  # as may <18, which is otherwise read as its limit, and the grade 2-

    def value(self, decimal: str | None) -> float:
        """The mark matters only to a cell that could be read either way."""
        return self.comma if self.point != self.point or (decimal == "," and self.is_unclear) else self.point

    @property
    def is_unclear(self) -> bool:
        return self.point < self.comma or self.point > self.comma

    @property
    def mark(self) -> str | None:
        """The decimal mark that it shows."""
        return "," if self.point != self.point else "." if self.comma != self.comma else None


@dataclass(frozen=True)
class Spelling:
    """What is known of how a column writes its cells, before they are read."""

    missing: tuple[str, ...] = ()  # beside MISSING
    decimal: str | None = None
    certain: bool = False  # the user gave `decimal`, or the text is that of stored numbers
    doubtful: bool = False  # the file gives a reason to doubt that the point in 1.234 marks decimals

    @classmethod
    def of(cls, reading: Reading) -> "Spelling":
        return cls(reading.missing, reading.decimal, reading.decimal is not None)

    def stored(self) -> "Spelling":
        """For text that was made from real numbers, and says nothing of how their owner writes."""
        return Spelling(self.missing, None, True)

    @cached_property
    def missing_words(self) -> frozenset[str]:
        return frozenset((*MISSING, *map(tidy, self.missing)))

    @cached_property
    def missing_among_numbers(self) -> frozenset[str]:
        return self.missing_words | MISSING_AMONG_NUMBERS

    @cached_property
    def missing_numbers(self) -> list[float]:
        return [float(word) for word in self.missing if PLAIN_NUMBER.fullmatch(word)]

    @cached_property
    def plain(self) -> Notation:
        """Of cells that have no more than this decimal mark."""
        shown = frozenset(self.decimal or "")
        assumed = frozenset("" if self.certain else self.decimal or ".")
        return Notation(
            shown, assumed, self.certain, self.doubtful, frozenset([""]), bare=self.decimal != ","
        )


def tidy(cell: str) -> str:
    """The cell without what the eye cannot tell apart: padding, no-break spaces and the form of accents."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").replace("\u202f", " ")
        cell = cell.strip().strip("\ufeff\u200b")
    return cell.strip().rstrip("\0")


def figure(word: str, expected: str | None = None) -> Figure | None:
    """The number that a tidy word spells. The `expected` unit may be any text. Among durations, 5m is one."""
    if len(word) > 400:
        return None
    if expected == DURATION and (duration := _duration(word, 1)):
        return duration
    found = _figure(word) if NUMBER_LIKE.match(word) else None
    if expected and not found and (bare := word.removesuffix(expected).removeprefix(expected)) != word:
        found = figure(bare.strip())
        return found._replace(unit=expected) if found and not found.unit else None
    return found


def shared_unit(words: Sequence[str]) -> str | None:
    """The word that follows the number in all of these, as in 5.2 mmol/L.

    Measurements with decimals may have a few, as 1.5k and 2.5M do. One is given, and the rest are refused.
    """
    units = {found[1] if (found := _UNKNOWN_UNIT.fullmatch(word)) else "" for word in words}
    have_decimals = 2 * sum(bool(re.match(r"-?\d+[.,]\d", word)) for word in words) > len(words)
    return None if "" in units or len(units) > (4 if have_decimals else 1) else min(units)


def _figure(word: str) -> Figure | None:
    word = word if word.isascii() else word.translate(_WIDE_FORMS)
    if ")" in word and (inside := _BRACKETED.fullmatch(word)):
        word = "-" + "".join(inside.groups(""))
    if not (found := _FIGURE.fullmatch(word)):
        if PLAIN_NUMBER.fullmatch(word):  # infinity
            return Figure(float(word), float(word))
        zero = _ZERO_AMOUNT.fullmatch(word)
        return Figure(0.0, 0.0, zero[1] or zero[2]) if zero else _duration(word, 2)
    bound, sign, currency, inner, digits, power, minus, symbol, measure = found.groups("")
    sign += inner + minus
    if len(sign) > 1 or (currency and (symbol or measure)):
        return None
    point = comma = math.nan
    grouping, share = "", 100 if symbol == "%" else 1
    if under := _UNDER_POINT.fullmatch(digits):
        grouping = under[1] or under[2] or ""
        point = float(sign + (digits.replace(grouping, "") if grouping else digits) + power) / share
    if (under := _UNDER_COMMA.fullmatch(digits)) and not (under[1] and power):
        grouping = grouping or under[1] or ""
        comma = float(sign + digits.replace(under[1] or ".", "").replace(",", ".") + power) / share
    if point != point and comma != comma:
        return None
    grouping = "" if point < comma or point > comma else grouping
    may_be_label = bool(bound or (minus and digits.isdecimal()))
    return Figure(point, comma, unit_named(currency or symbol or measure), grouping, may_be_label)


def unit_named(written: str) -> str:
    """One name for lb and lbs, or for $ and USD."""
    if len(written) > 2 and written.isalpha():
        written = written.removesuffix("s")
    return _SAME_UNIT.get(written, written).replace("μ", "µ")


def _duration(word: str, fewest_parts: int) -> Figure | None:
    if clock := _CLOCK.fullmatch(word):
        minus, days, first, second, third, fraction = clock.groups("")
        if days and not third:
            return None
        seconds = 60 * float(first) + int(second)
        seconds = (60 * seconds + int(third) if third else seconds) + float("0." + fraction[1:])
        seconds = 86400 * float(minus + days) + seconds if days else -seconds if minus else seconds
        return Figure(seconds, seconds, DURATION if third else CLOCK, "", not third)
    parts = found.groups() if (found := _SPAN.fullmatch(word)) else ()
    if sum(map(bool, parts)) < (1 if word.startswith("PT") else fewest_parts):
        return None
    seconds = sum(float(part or 0) * size for part, size in zip(parts, (86400, 3600, 60, 1), strict=True))
    return Figure(seconds, seconds, DURATION)


def number(word: str, decimal: str | None = None) -> float:
    """The value of a tidy word, or NaN."""
    if decimal != "," and PLAIN_NUMBER.fullmatch(word):
        return float(word)
    return found.value(decimal) if (found := figure(word)) else math.nan


def is_number(word: str) -> bool:
    return bool(PLAIN_NUMBER.fullmatch(word) or figure(word))


def marks_shown(figures: Iterable[Figure | None]) -> frozenset[str]:
    return frozenset(filter(None, (found.mark for found in figures if found)))


def mark_shown(words: Collection[str]) -> str | None:
    """The one decimal mark that a column shows, if most of its words that have a mark are numbers."""
    marked = [word for word in words if "," in word or "." in word]
    if all(map(PLAIN_NUMBER.fullmatch, marked)):
        return None if all(map(EITHER_WAY.fullmatch, marked)) else "."
    figures = list(map(figure, marked))
    marks = marks_shown(figures)
    return min(marks) if len(marks) == 1 and 2 * figures.count(None) < len(figures) else None
