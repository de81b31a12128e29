"""The names that a source gives its columns, or their count, go in; distinct names come out."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from nnspec.tables.cells.text import tidy

UNNAMED_INDEX = "__index_level_"  # how the column starts in which Arrow stores a pandas index of no name


@lru_cache(maxsize=8)
def input_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(1, count + 1))


def output_names(count: int) -> tuple[str, ...]:
    return ("y",) if count == 1 else tuple(f"y{position}" for position in range(1, count + 1))


def distinct_names(written: Iterable[str]) -> tuple[str, ...]:
    """An empty name becomes x and its position; a repeated one gains _2, _3 and so on."""
    given = [" ".join(tidy(name).split()) for name in written]
    reserved, taken = set(given), {}
    repeats: dict[str, int] = {}
    for position, own in enumerate(given, 1):
        name = stem = own or f"x{position}"
        while name in taken or (name != own and name in reserved):
            repeats[stem] = repeats.get(stem, 1) + 1
            name = f"{stem}_{repeats[stem]}"
        taken[name] = position
    return tuple(taken)


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", tidy(name)).split()).casefold()
