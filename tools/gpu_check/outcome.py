"""What a check or a measurement found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Outcome:
    status: str  # of a check "pass", "FAIL" or "skip", and of a measurement "done" or "none"
    summary: str
    details: Any = field(default_factory=dict)


def verdict(faults: list[str], summary: str, details: Any) -> Outcome:
    return Outcome("FAIL" if faults else "pass", "; ".join(faults) or summary, details)
