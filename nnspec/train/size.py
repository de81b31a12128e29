"""A model -> how many numbers it holds, which is what `budget` limits."""

from nnspec.ir.columns import Column, Pipeline
from nnspec.ir.model import ModelIR


def numbers_in_column(column: Column) -> int:
    """Its scaling, fill and range, its encodings' settings and edges, and one for each category."""
    scalars = sum(each is not None for each in (column.center, column.scale, column.clip, column.fill))
    clauses = sum(len(each.settings) + len(each.learned or ()) for each in column.encodings)
    return scalars + clauses + len(column.range or ()) + len(column.categories or ())


def numbers_in_pipeline(pipeline: Pipeline) -> int:
    products = pipeline.polynomial
    count = sum(map(numbers_in_column, (*pipeline.inputs, *pipeline.outputs))) + bool(pipeline.decision)
    return count + (len(products.centers) + len(products.scales) if products else 0)


def numbers_in(model: ModelIR) -> int:
    shares = len(model.members) if len(model.members) > 1 else 0
    return model.weight_count + shares + numbers_in_pipeline(model.pipeline)
