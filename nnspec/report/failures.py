"""Any exception -> what a user is told of it, at the command line, in a marking or in the live page."""

from nnspec.support.diagnostics import Span, SpecError, TrainingError, error


def is_bug(fault: Exception) -> bool:
    return not isinstance(fault, SpecError | TrainingError | MemoryError | OSError)


def as_spec_error(fault: Exception) -> SpecError:
    """Whatever went wrong, with a cause and, where they are known, a place and a fix."""
    if isinstance(fault, SpecError):
        return fault
    if isinstance(fault, TrainingError):
        return error(str(fault))
    if isinstance(fault, MemoryError):
        return error("there is not enough memory", fix="use fewer rows or a smaller network")
    if isinstance(fault, OSError):
        return error(fault.strerror or str(fault), Span(str(fault.filename)) if fault.filename else None)
    cause = f"nnspec has a bug: {type(fault).__name__}: {fault}"
    return error(cause, fix="please report it, with what NNSPEC_TRACEBACK=1 shows")
