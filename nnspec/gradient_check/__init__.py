"""A cost and its claimed gradient -> their comparison with central differences."""

from nnspec.gradient_check.check import GradientCheck, check_function, check_model, rows_to_check

__all__ = ["GradientCheck", "check_function", "check_model", "rows_to_check"]
