"""A cell's text -> the key under which spellings of one value meet, and numbers -> text."""

import math
import re
from functools import lru_cache

import numpy as np

from nnspec.tables.cells.text import number
from nnspec.tables.names import folded

Key = float | str

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_WHOLE = re.compile(r"[+-]?\d{1,310}(?=(\.0*)?$)", re.ASCII)
EXACT_BELOW = 2.0**53  # from here on, whole numbers that differ may be one float
_TRUTHS = {"false": 0.0, "true": 1.0}


def number_in(text: str) -> float:
    """NaN unless the text is a finite number."""
    value = float(text) if _NUMBER.fullmatch(text) else math.nan
    return value if math.isfinite(value) else math.nan


@lru_cache(maxsize=4096)
def key_of(text: str) -> Key:
    """Equal for `Yes` and `yes`, and for `1`, `1.0` and `true`."""
    number = number_in(text)
    if abs(number) >= EXACT_BELOW and (whole := _WHOLE.match(text)):
        return int(whole[0])
    if not math.isnan(number):
        return number
    word = folded(text)
    return _TRUTHS.get(word, word)


def label_order(label: str) -> tuple[bool, Key, str]:
    """Numbers by value, then text by alphabet."""
    key = key_of(label)
    if isinstance(key, str):
        value = number(label)  # 5 mg comes before 10 mg
        key = key if math.isnan(value) else value
    return isinstance(key, str), key, label


def spell(value: float | np.generic) -> str:
    """The shortest text for a value in its own precision, with no point in a whole number."""
    return str(value).removesuffix(".0")


def typed_labels(labels: tuple[str, ...]) -> np.ndarray:
    """As booleans, integers or floats where every label is plainly one, and otherwise as text."""
    if len(set(map(key_of, labels))) < len(labels):  # 1.1 and 1.10 would be one number
        return np.array(labels)
    if all(label.casefold() in _TRUTHS for label in labels):
        return np.array([label.casefold() == "true" for label in labels])
    if all(re.fullmatch(r"[+-]?(0|[1-9][0-9]{0,18})", label) and abs(int(label)) < 2**63 for label in labels):
        return np.array([int(label) for label in labels])
    numbers = np.array([number_in(label) for label in labels])
    is_code = any(re.match(r"[+-]?(0\d|\d{16}|\d+[eE]\d)", label) for label in labels)  # such as 007 or 1E2
    return np.array(labels) if is_code or np.isnan(numbers).any() else numbers
