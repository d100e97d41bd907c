"""Which sources earn their serving time on this log."""

from dataclasses import dataclass


@dataclass
class Verdict:
    intent: str
    source: str
    kept: bool
    reason: str
