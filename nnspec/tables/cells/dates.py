"""A cell's text goes in; out comes the moment that it spells, in days since 1970, or NaN."""

import math
import re
from datetime import UTC, date, datetime
from functools import lru_cache

_EPOCH = date(1970, 1, 1).toordinal()
_START, _START_IN_UTC = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_DIGITS = frozenset("0123456789")
POSIX_CENTURY = 1969  # two digits mean 1969 to 2068, until a column's `since` moves them
_LEAP_YEAR = "1972"  # holds the days that have no year, until `since` moves them
_MONTHS = (
    "january januar janvier janv enero ene",
    "february februar février févr febrero",
    "march märz mär mrz mars marzo",
    "april avril avr abril abr",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet juil julio",
    "august août agosto ago",
    "september sept septembre septiembre",
    "october oktober okt octobre octubre",
    "november novembre noviembre",
    "december dezember dez décembre déc diciembre dic",
)
_MONTH = {name: n for n, names in enumerate(_MONTHS, 1) for name in (names[:3], *names.split())}
# Hours ahead of UTC. Names that several zones share, such as IST, are left out.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_ISO = re.compile(r"\d{4}-(?:\d\d-\d\d|W\d\d)|\d{8}T\d")
_TIME = re.compile(
    r"(?:^|(?<=\d)t|(?<=\d{4}):|,? (?:at |- )?)(?P<hour>\d\d?)"
    r"(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?|(?= ?[ap]\.?m))"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
    rf"(?: ?(?P<zone>{'|'.join(_ZONES)}))?(?: ?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?"
    r"(?= \d{4}$|$)",
    re.A,
)
_FULL_YEAR = re.compile(r"\d{4}")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_FIRST = re.compile(
    r"([12]\d{3})(?:[-/.年년] ?(\d\d?)[-/.月월] ?(\d\d?)[日일.]?|[-/m年](\d\d|\d(?=月))月?)"
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?([12]\d{3}|\d\d)")
# Few files need these, so they are left for `re` to compile when they are first used.
_MONTH_AND_YEAR = r"(\d\d)[-/]((?:19|20)\d\d)"
_SHORT_MONTH = r"([^\W\d]{3})[- ](\d\d?)|(\d\d?)[- ]([^\W\d]{3})"  # Excel writes Jan-19 and 5-Jan
_QUARTER = r"([12]\d{3})[- ]?q([1-4])|q([1-4])[-/ ]?([12]\d{3})"
_WEEK = r"([12]\d{3}) ?w(\d\d?)"
_FILLER = r"(?<=\d)(?:st|nd|rd|th|er)\b|\b(?:of|de)\b|[-/.,' ]"
_PART = r"\d+|[^\d ]+"


def days_of(word: str, order: str | None = None) -> float:
    """In UTC, where the word names its zone. A time alone is a part of day 0.

    `order` is needed only by dates such as 01/02/2024. Without it they are NaN.
    """
    return moment_of(word, order)[0]


def moment_of(word: str, order: str | None) -> tuple[float, float, bool]:
    """`days_of`; the minutes ahead of UTC, or NaN; and whether the year is cut short or left out."""
    if _ISO.match(word) and order != "md":
        try:
            moment = datetime.fromisoformat(word)
        except ValueError:
            pass
        else:
            if (offset := moment.utcoffset()) is None:
                return (moment - _START).total_seconds() / 86400, math.nan, False
            return (moment - _START_IN_UTC).total_seconds() / 86400, offset.total_seconds() / 60, False
    if len(word) > 60:
        return math.nan, math.nan, False
    word = " ".join(word.lower().split())
    if not (time := _TIME.search(word)):
        return day_of(word, order), math.nan, not _FULL_YEAR.search(word)
    rest = word[: time.start()] + word[time.end() :]
    ahead = 60 * int(time["hours"] or 0) + int(time["minutes"] or 0)
    ahead = 60 * _ZONES[time["zone"] or "z"] + (-ahead if time["sign"] == "-" else ahead)
    days = (86400 * (day_of(rest, order) if rest else 0) + _seconds(time, ahead)) / 86400
    is_short = bool(rest) and not _FULL_YEAR.search(rest)
    return days, ahead if time["zone"] or time["sign"] else math.nan, is_short


def is_date(word: str) -> bool:
    """A bare 1:10 or 01:30:00 may be a ratio or a duration, so it is none."""
    if word.count(".") != 2 and not word.lstrip("-+").strip("0123456789:.,"):
        return False
    return not _DIGITS.isdisjoint(word) and any(
        days_of(word, order) < math.inf for order in ("dmy", "mdy", "ymd")
    )


def month_and_number(word: str) -> tuple[int, int] | None:
    """The 1 and the 19 of Jan-19, which may be a day or a year."""
    found = re.fullmatch(_SHORT_MONTH, word.lower()) if len(word) in (5, 6) else None
    month = found and _MONTH.get(found[1] or found[4])
    return (month, int(found[2] or found[3])) if found and month else None


def open_date(word: str) -> str | None:
    """The date that the word starts with, if it is one such as 01/02/24, whose parts may be in any order."""
    found = _YEAR_LAST.match(_WEEKDAY.sub("", word.lower()))
    return found[0] if found else None


def _seconds(time: re.Match[str], ahead: int) -> float:
    hour = int(time["hour"])
    if hour > (12 if time["half"] else 24):
        return math.nan
    if time["half"]:
        hour = hour % 12 + (12 if time["half"] == "p" else 0)
    seconds = float((time["second"] or "0").replace(",", "."))
    return 60 * (60 * hour + int(time["minute"] or 0) - ahead) + seconds


@lru_cache(maxsize=2**13)
def day_of(word: str, order: str | None) -> float:
    """Of a date in lower case, with no time."""
    word = _WEEKDAY.sub("", word)
    if order == "md":
        parts = re.findall(_PART, re.sub(_FILLER, " ", word))
        is_day = len(parts) == 2 and not _FULL_YEAR.search(word)
        return _day_with_month_name([*parts, _LEAP_YEAR]) if is_day else math.nan
    if found := _YEAR_FIRST.fullmatch(word):
        return _count(found[1], found[2] or found[4], found[3] or 1)
    if found := _YEAR_LAST.fullmatch(word):
        first, mark, second, last = found.groups()
        if mark == "." and len(first + second + last) < 6 and len(last) == 2:  # a version, such as 1.2.10
            return math.nan
        if order == "ymd" and len(last) == 2:
            return _count(first, second, last)
        day_first, month_first = _count(last, second, first), _count(last, first, second)
        if order in ("dmy", "mdy"):
            return day_first if order == "dmy" else month_first
        if mark == "." or math.isnan(month_first):
            return day_first
        return month_first if math.isnan(day_first) or day_first == month_first else math.nan
    if found := re.fullmatch(_MONTH_AND_YEAR, word):
        return _count(found[2], found[1], 1)
    if pair := month_and_number(word):
        return _count(str(pair[1]), pair[0], 1)
    if found := re.fullmatch(_QUARTER, word):
        return _count(found[1] or found[4], 3 * int(found[2] or found[3]) - 2, 1)
    if found := re.fullmatch(_WEEK, word):
        return _monday(int(found[1]), int(found[2]))
    if word.isdecimal():
        return _count(word[:4], word[4:6], word[6:]) if len(word) == 8 else math.nan
    return _day_with_month_name(re.findall(_PART, re.sub(_FILLER, " ", word)))


def _monday(year: int, week: int) -> float:
    try:
        return float(date.fromisocalendar(year, week, 1).toordinal() - _EPOCH)
    except ValueError:
        return math.nan


def _day_with_month_name(parts: list[str]) -> float:
    names, numbers = [p for p in parts if not p.isdecimal()], [p for p in parts if p.isdecimal()]
    if len(names) != 1 or names[0] not in _MONTH:
        return math.nan
    if len(numbers) == 1 and len(numbers[0]) == 4:  # Jan 24 could be a day or a year
        return _count(numbers[0], _MONTH[names[0]], 1)
    if len(numbers) != 2:
        return math.nan
    day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
    return _count(year, _MONTH[names[0]], day) if len(year) in (2, 4) else math.nan


def _count(year: str, month: str | int, day: str | int) -> float:
    century = 0
    if len(year) <= 2:
        century = 1900 if int(year) >= POSIX_CENTURY % 100 else 2000
    try:
        return float(date(century + int(year), int(month), int(day)).toordinal() - _EPOCH)
    except (ValueError, OverflowError):
        return math.nan
