"""The parts of `./run bench` that are not C++: timing a compilation, and judging the figures."""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tables import table, verdict

NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}


@dataclass
class Figure:
    """NaN stands for what was not measured, and carries through the ratios."""

    ns: float = math.nan
    heap: float = math.nan
    peak_bytes: float = math.nan
    timed: float = math.nan  # how many problems the tuner timed
    slow: float = math.nan  # how many plans are not the best

    def __str__(self) -> str:
        if math.isnan(self.ns):
            return "-"
        if not math.isnan(self.peak_bytes):
            return f"{self.ns / 1e9:.1f} s, {self.peak_bytes / 1e9:.2f} GB"
        return f"{self.ns / 1e3:,.0f} us" if self.ns >= 1e4 else f"{self.ns:,.{int(self.ns < 100)}f} ns"


def time_compilation(result: Path, command: list[str]) -> int:
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    if status == 0:
        result.write_text(json.dumps({"ns": usage.ru_utime * 1e9, "peak_bytes": usage.ru_maxrss * 1024}))
    return int(status != 0)


def read_figures(folder: Path) -> tuple[dict[str, Figure], list[str]]:
    """The least CPU time and the most allocations of each benchmark's repetitions, and the failures."""
    figures = {path.stem: Figure(**json.loads(path.read_text())) for path in folder.glob("compile-*.json")}
    failures = []
    # A filter that matches none of a program's benchmarks leaves its file empty.
    texts = filter(None, (path.read_text() for path in folder.glob("benchmarks*.json")))
    for run in (run for text in texts for run in json.loads(text)["benchmarks"]):
        name = "/".join(run["name"].split("/")[:2])
        if run.get("error_occurred"):
            failures.append(f"{name}: {run['error_message']}")
        elif run["run_type"] == "iteration":
            known = figures.setdefault(name, Figure(math.inf, 0))
            known.ns = min(known.ns, run["cpu_time"] * NANOSECONDS[run["time_unit"]])
            known.heap = max(known.heap, run["heap"])
            known.timed, known.slow = run.get("timed", math.nan), run.get("slow", math.nan)
    return figures, sorted(set(failures))


def judge(figures: dict[str, Figure]) -> list[list[str]]:
    rows = []

    def row(measure: str, ours: str, peer: str, theirs: str, target: str = "") -> None:
        """A target is a ratio, as in "at most 0.5x" or "under 0.05x", and may also ask for no heap."""
        a, b = figures.get(ours, Figure()), figures.get(theirs, Figure())
        ratio = a.ns / b.ns
        shown = "-" if math.isnan(ratio) else f"{ratio:.3f}x"
        judged = ""
        if bound := re.search(r"[\d.]+", target):
            fast = ratio < float(bound[0]) if target.startswith("under") else ratio <= float(bound[0])
            holds = fast and (a.heap == 0 or "no heap" not in target)
            judged = verdict(None if math.isnan(ratio) else holds)
        heap = "" if math.isnan(a.heap) else f"{a.heap:,.0f}"
        rows.append([measure, str(a), heap, peer, str(b), shown, target, judged])

    same, new = ("frontend", "frontend/same_pointers"), ("frontend", "frontend/new_pointers")
    repeated = "at most 0.5x, no heap"
    row("Prepared call, same pointers", "prepared/same_pointers", *same, repeated)
    row("", "prepared/same_pointers", "by hand", "by_hand/same_pointers")
    row("Prepared call with its own stream and workspace", "prepared/own_resources", *same)
    row("One-line call, 1,000 shapes in turn", "one_line/1000_shapes", *same, repeated)
    row("The same, making its three views too", "one_line/1000_shapes_with_views", *same)
    row("One-line call, 1,000 shapes at random", "one_line/1000_shapes_shuffled", *same, repeated)
    row("Prepared call, new pointers", "prepared/new_pointers", *new, "at most 1x")
    row("", "prepared/new_pointers", "by hand", "by_hand/new_pointers")
    row("One-line call, new pointers", "one_line/new_pointers", *new, "at most 1x")

    row("Drop-in call that succeeds", "legacy/drop_in", "bare call", "legacy/bare")
    row("Under convguard-exec: graph API", "graph/under_exec", "unguarded", "graph/bare", "at most 1.25x")
    row("Under convguard-exec: legacy API", "legacy/under_exec", "unguarded", "legacy/alone")

    first = ("frontend", "frontend/first_plan")
    row("First plan for a new shape", "convguard/first_plan", *first, "under 0.05x")
    row("", "convguard/first_plan", "by hand", "by_hand/first_plan")
    row("Plan from the cache file", "convguard/restored_plan", *first)
    fresh = ("after none", "new_shape/after_none")
    row("New shape after 4,096 others", "new_shape/after_4096", *fresh, "at most 1.15x")
    for layer, name in (
        ("compiled, fused layer", "compiled"),
        ("f16 depthwise layer", "depthwise_f16"),
        ("bf16 depthwise layer", "depthwise_bf16"),
    ):
        size = figures.get(f"further_size/{name}", Figure())
        slow = f"{size.slow:.0f} slow plans" if size.slow > 0 else ""
        rows.append([f"Further size, {layer}", str(size), "", "", "", slow, "", ""])
    tuned = figures.get("tuned/lengths", Figure())
    timed = "-" if math.isnan(tuned.timed) else f"{tuned.timed:.0f} timed"
    rows.append(["1,000 lengths of a tuned layer", "", "", "", "", timed, "", ""])

    compiling = ("frontend", "compile-frontend")
    row("Compiling one convolution, -O2", "compile-convguard", *compiling, "at most 0.25x")
    row("The same, with convguard::compiled", "compile-separate", *compiling)
    row("Compiling one drop-in call, with convguard::compiled", "compile-drop-in", *compiling)
    return rows


def report(folder: Path, compiler: str) -> int:
    figures, failures = read_figures(folder)
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    version = subprocess.check_output([compiler, "--version"], text=True).splitlines()[0]
    header = ["Measure", "convguard", "Heap", "Against", "Its figure", "Result", "Target", "Verdict"]
    text = (
        f"Host cost only, with empty launches. {processor[1] if processor else os.uname().machine}, "
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; {version}.\n\n"
        f"{table(header, judge(figures))}\n"
    )
    (folder / "table.md").write_text(text)
    print(f"\n{text}", flush=True)
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    return int(bool(failures))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    timing = verbs.add_parser("time", help="write a command's user time and peak memory to a file")
    timing.add_argument("result", type=Path)
    timing.add_argument("command", nargs=argparse.REMAINDER)
    reporting = verbs.add_parser("report", help="print the table for a folder of results")
    reporting.add_argument("folder", type=Path)
    reporting.add_argument("compiler")
    arguments = parser.parse_args()
    if arguments.verb == "time":
        return time_compilation(arguments.result, arguments.command)
    return report(arguments.folder, arguments.compiler)


if __name__ == "__main__":
    sys.exit(main())
