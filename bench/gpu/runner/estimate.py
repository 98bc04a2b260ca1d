"""The step that holds the estimate of a plan's time, and its constants, against the card."""

from __future__ import annotations

import itertools
import statistics
from typing import TYPE_CHECKING

import timings
from report import Coverage
from visit import Visit, by_suite

if TYPE_CHECKING:
    from steps import Row

CLEARLY = 1.1  # a pair that is closer than this has no wrong pick
DOMINANT = 3  # a term of the estimate that is this many times the others decides the time
GROUPS = {
    "plain": "whole or split, and the class of engine",
    "biased": "fused or unfused",
    "misaligned": "repacked or not",
}


def right_picks(rivals: list[Row]) -> list[bool]:
    """For each pair whose times clearly differ, whether the estimate has them in the right order."""
    ordered = sorted(rivals, key=lambda plan: plan["measured_us"])
    return [
        fast["estimated_us"] < slow["estimated_us"]
        for fast, slow in itertools.combinations(ordered, 2)
        if slow["measured_us"] > CLEARLY * fast["measured_us"]
    ]


def measured_constants(rows: list[Row]) -> dict[str, float | None]:
    assumed = rows[0]["assumed"]
    whole = [[plan for plan in row["plain"] if plan["rung"] == "whole"] for row in rows]
    good = [plan for plans in whole for plan in plans if plan["class"] != "generic"]

    def share(term: str, other: str, constant: str) -> float | None:
        bound = [plan for plan in good if plan[term] > DOMINANT * max(plan[other], plan["launches_us"])]
        shares = [assumed[constant] * plan[term] / plan["measured_us"] for plan in bound]
        return statistics.median(shares) if shares else None

    def least_time(transposing: bool) -> float | None:
        alike = (plan for plan in good if (plan["launches_us"] > 1.5 * assumed["launch_us"]) == transposing)
        return min((plan["measured_us"] for plan in alike), default=None)

    times = [{plan["class"]: plan["measured_us"] for plan in plans} for plans in whole]
    slowdowns = [time["generic"] / time["other"] for time in times if {"generic", "other"} <= time.keys()]
    launch, transposing = least_time(False), least_time(True)
    return {
        "launch_us": launch,
        "transposing_launches": transposing / launch if transposing and launch else None,
        "share_of_arithmetic": share("arithmetic_us", "memory_us", "share_of_arithmetic"),
        "share_of_bandwidth": share("memory_us", "arithmetic_us", "share_of_bandwidth"),
        "generic_slowdown": statistics.median(slowdowns) if slowdowns else None,
    }


def check_estimate(visit: Visit) -> None:
    answers = timings.measure(visit, "estimates")
    everything = {"Estimate": list(itertools.chain(*visit.suites.values()))}
    for title, covered, rows in by_suite(everything, answers, visit.quick):
        for group, question in GROUPS.items():
            picks = [pick for row in rows for pick in right_picks(row.get(group, []))]
            result = f"picks the faster in {sum(picks)} of {len(picks)} pairs" if picks else "-"
            visit.report.add(f"{title}: {question}", covered, result, timed=True)
        add_constants(visit, title, covered, rows)


def add_constants(visit: Visit, title: str, covered: Coverage, rows: list[Row]) -> None:
    for name, value in measured_constants(rows).items() if rows else ():
        result = "-" if value is None else f"{value:.2f}, assumed {rows[0]['assumed'][name]:g}"
        visit.report.add(f"{title}: {name}", covered, result, timed=True, measured=value)
