"""What the course's tools do not cover."""

from nnspec.ir.spec import SpecIR
from nnspec.support.diagnostics import error


def refuse_beyond_course(spec: SpecIR, tool: str) -> None:
    if spec.network.law:
        cause = f"{tool} follows the course, in which the last layer gives h, so it takes no `formula`"
        raise error(cause, spec.place("formula"), "remove it; `run`, `gradcheck` and `report` take one")
    if spec.network.is_l1:
        raise error(
            f"{tool} follows the course, whose penalty is `l2`", spec.place("regularize"), "use `l2` here"
        )
    if spec.columns.past:
        cause = f"{tool} follows one row at a time, so it takes no `forecast` or `window`"
        raise error(cause, spec.place("forecast", "window"), "`run`, `gradcheck` and `report` take them")
