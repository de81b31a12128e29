"""What the course's tools do not cover."""

from nnspec.ir.spec import SpecIR
from nnspec.support.diagnostics import error


def refuse_law(spec: SpecIR, tool: str) -> None:
    if spec.network.law:
        cause = f"{tool} follows the course, in which the last layer gives h, so it takes no `formula`"
        raise error(cause, spec.place("formula"), "remove it; `run`, `gradcheck` and `report` take one")
