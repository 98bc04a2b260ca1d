"""What every step of the kit works with."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from machine import Machine
from report import Coverage, Report
from steps import Steps

if TYPE_CHECKING:
    from steps import Row


@dataclass
class Visit:
    steps: Steps
    machine: Machine
    report: Report
    suites: dict[str, list[str]]  # the problems that are ranked and timed
    quick: bool
    python: str  # the interpreter that may have PyTorch


def by_suite(
    suites: dict[str, list[str]], rows: list[Row], sampled: bool = False
) -> Iterator[tuple[str, Coverage, list[Row]]]:
    """Each suite's name, how much of it was answered, and those answers."""
    for name, members in suites.items():
        own = [row for row in rows if row["problem"] in members]
        yield name, Coverage(len(own), len(members), sampled), own
