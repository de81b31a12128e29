"""An input quantity: one unit, with its fill, range, centre, scale and clip."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnspec.features.counts import CellCounts
from nnspec.features.date_parts import Repeat, repeats_in, with_parts
from nnspec.features.encoding import Chunk, Encoding, Settings
from nnspec.features.primitives import Scaled
from nnspec.features.summaries import RAW, Moments, Scaling, Survey, learn_scaling, merge_each, with_scaling
from nnspec.features.transforms import apply_formula, transform_of, transformed
from nnspec.ir.columns import Column
from nnspec.ir.spelling import write_name
from nnspec.tables.cells.values import numbers_of


class _Summary(NamedTuple):
    survey: Survey
    moments: list[Moments]  # of the transformed values, under `scale standard` alone
    repeats: set[Repeat]
    rows: int


class _Quantity(Encoding):
    def summarise(self, chunk: Chunk, columns: Sequence[Column]) -> _Summary:
        survey = Survey.of(chunk, columns, min(max(2**15 // len(columns), 256), 4096))
        table, is_standard, moments = chunk.table, chunk.settings.scale == "standard", []
        for column in columns:
            if is_standard or (column.encodings and transform_of(column)):
                values = transformed(table, column, numbers_of(table, column))
                if is_standard:
                    moments.append(Moments.of(values[~np.isnan(values)]))
        return _Summary(survey, moments, repeats_in(table, columns), table.rows)

    def merge(self, first: _Summary, second: _Summary) -> _Summary:
        survey, moments = first.survey.merge(second.survey), merge_each(first.moments, second.moments)
        return _Summary(survey, moments, first.repeats & second.repeats, first.rows + second.rows)

    def finish(
        self, summary: _Summary, columns: Sequence[Column], settings: Settings, counts: CellCounts
    ) -> list[Column]:
        lowest, highest, missing, sample, _, _ = summary.survey
        for index in np.flatnonzero(missing).tolist():
            column = columns[index]
            counts.filled[str(column.name)] = int(missing[index])
            if np.isnan(lowest[index]):  # as in one fold of a nearly empty column
                neutral = 1 if transform_of(column) else 0  # 0 has no logarithm
                sample[index] = lowest[index] = highest[index] = float(column.fill or neutral)
        is_auto, may_clip = settings.scale == "auto", settings.has_hidden_layers
        medians, scalings = learn_scaling(lowest, highest, sample, is_auto, may_clip)
        for index, column in enumerate(columns):
            if is_auto and column.encodings and (formula := transform_of(column)):
                low, high, some = (
                    apply_formula(formula, [part[index, None]]) for part in (lowest, highest, sample)
                )
                _, [scalings[index]] = learn_scaling(low, high, some, True, may_clip)
        if settings.scale == "standard":
            scalings = list(map(_standard, summary.moments))
        ranges = zip(lowest.tolist(), highest.tolist(), strict=True)
        learned = list(map(with_scaling, columns, scalings, medians, ranges))
        if summary.repeats or any(column.part for column in columns):
            learned, findings = with_parts(columns, learned, summary.repeats, counts.filled, summary.rows)
            counts.add_others(findings)
        return learned

    def lower(self, column: Column, index: int) -> list[Scaled]:
        name, formula = str(column.name), transform_of(column)
        if formula:
            name = f"{formula.steps[-1].operation}({write_name(name)})"
        return [Scaled(name, (index,), formula, column.center or 0.0, column.scale or 1.0, column.clip)]


def _standard(moments: Moments) -> Scaling:
    return (*moments.standard, None) if moments.rows else RAW


ENCODING = _Quantity()
