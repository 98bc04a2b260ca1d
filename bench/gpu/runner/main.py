"""Tests and times convguard on this machine's GPU, or rehearses that on the simulator if it has none."""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import checks
import estimate
import problems
import timings
from machine import KIT, CannotStart, Machine
from report import FILES, Report
from steps import Steps
from visit import Visit

DEEPBENCH = KIT / "data/deepbench_conv.csv"
SECONDS_TO_WRITE = 8


class Step(NamedTuple):
    title: str
    weight: float  # its claim on the time that is left, against the later steps
    run: Callable[[Visit], None]
    quick: bool = True


# The most telling come first.
STEPS = (
    Step("Finding the GPU, CUDA and cuDNN", 90, checks.start),
    Step("Checking the results of ResNet-50 and MobileNetV2", 100, checks.check_results),
    Step("Trying what only a card can tell", 70, checks.run_experiments),
    Step("Running the tests that need a card", 70, checks.run_card_tests),
    Step("Running the tests of our own kernels", 60, checks.run_kernel_tests),
    Step("Comparing the card's rankings with ours", 25, checks.compare_rankings),
    Step("Timing under a limit of 8 MiB", 35, timings.time_limited),
    Step("Timing against the best engine", 70, timings.time_tuned),
    Step("Timing our own kernels", 35, timings.time_own_kernels),
    Step("Checking the estimate", 35, estimate.check_estimate),
    Step("Timing PyTorch", 60, timings.time_pytorch),
    Step("Running PyTorch's ResNet-50 under convguard-exec", 45, timings.time_guarded_pytorch),
    Step("Running the library's other tests", 40, checks.run_other_tests, quick=False),
)


def take_steps(visit: Visit, steps: Sequence[Step], out: Path) -> None:
    """The files are written after each step, so that they are there even if this process is killed."""
    for done, step in enumerate(steps):
        visit.steps.begin(step.title, step.weight / sum(later.weight for later in steps[done:]))
        try:
            step.run(visit)
        except CannotStart as fault:
            visit.steps.fail("libraries", "CUDA and cuDNN do not load")
            visit.report.diagnosis = str(fault)
            return
        except KeyboardInterrupt:
            visit.steps.failures.append(f"the run was interrupted at: {step.title}")
            return
        except Exception as fault:  # the later steps still have something to tell
            with (visit.steps.folder / "runner.log").open("a") as log:
                traceback.print_exc(file=log)
            visit.steps.fail("runner", f"{step.title}: {fault!r}")
        finally:
            visit.report.write(out, visit.steps.folder)


def load_suites(quick: bool) -> dict[str, list[str]]:
    suites = {
        "ResNet-50": problems.expand(problems.resnet50(32)),
        "MobileNetV2 depthwise": problems.expand(
            layer for layer in problems.mobilenet_v2(32) if layer.groups > 1
        ),
    }
    if DEEPBENCH.is_file():
        suites["DeepBench"] = problems.expand(problems.deepbench(DEEPBENCH))
    return {name: members[:4] if quick else members for name, members in suites.items()}


def main() -> int:
    began = time.monotonic()
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help=f"gets {', '.join(FILES)}")
    parser.add_argument("--quick", action="store_true", help="a sample of the problems, and fewer tests")
    parser.add_argument("--seconds", type=int, default=410, help="the deadline (default: %(default)s)")
    parser.add_argument(
        "--python", default=sys.executable, help="the interpreter that has PyTorch or its wheels"
    )
    options = parser.parse_args()
    if options.seconds < 20:
        parser.error("--seconds must be 20 or more")
    python = shutil.which(options.python)
    if python is None:
        parser.error(f"there is no program '{options.python}'")
    if os.environ.get("CONVGUARD_RUN_ON", "") not in ("", "gpu", "simulator"):
        parser.error(f"CONVGUARD_RUN_ON is '{os.environ['CONVGUARD_RUN_ON']}'; it takes gpu or simulator")

    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="convguard-kit-") as folder:
        steps = Steps(Path(folder), began + options.seconds - SECONDS_TO_WRITE, dict(os.environ))
        report = Report(steps.failures, notes=steps.notes)
        try:
            suites = load_suites(options.quick)
            options.out.mkdir(parents=True, exist_ok=True)
            report.write(options.out, steps.folder)
        except (OSError, ValueError) as fault:
            parser.error(str(fault))
        if "DeepBench" not in suites:
            report.notes.append("DeepBench was left out: the kit was made without CONVGUARD_TEST_DATA.")
        visit = Visit(steps, Machine(False), report, suites, options.quick, os.path.abspath(python))
        take_steps(visit, [step for step in STEPS if step.quick or not options.quick], options.out)
    print(f"\n{report.text()}\nThe results are in {options.out}.")
    return int(bool(report.failures))


if __name__ == "__main__":
    sys.exit(main())
