"""Whether one `expect` statement held."""

from dataclasses import dataclass
from typing import Any

from nnspec.ir.spec import Expectation
from nnspec.ir.writer import expect_statement


@dataclass(frozen=True)
class Verdict:
    expectation: Expectation
    ok: bool
    found: str  # what the network gave, in words

    def as_dict(self) -> dict[str, Any]:
        """For JSON."""
        span = self.expectation.span
        place = {"file": span.file, "line": span.line} if span else {}
        return {**place, "ok": self.ok, "statement": expect_statement(self.expectation), "found": self.found}
