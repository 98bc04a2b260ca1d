"""The kit's runner, with small Python programs for steps."""

from __future__ import annotations

import contextlib
import io
import json
import os
import sys
import tempfile
import time
import unittest
from pathlib import Path
from unittest import mock

import checks
import estimate
import main
import problems
import timings
from machine import CannotStart, Machine
from report import FILES, Coverage, Report
from steps import Ending, Steps
from visit import Visit

ANSWERER = """
import json, os, sys, time
time.sleep(float(sys.argv[1]) if sys.argv[1:] else 0)
print("ready", flush=True)
for problem in map(str.strip, sys.stdin):
    print("a library's own chatter", '{"level": 1}', "{unfinished", sep=os.linesep, end="", flush=True)
    if problem == "crash":
        os.abort()
    while problem == "hang":
        print("more chatter", flush=True)
        time.sleep(0.1)
    failure = {"failure": "the context is lost"} if problem == "spoil" else {}
    print(json.dumps({"problem": problem, **failure}), flush=True)
    if failure:
        sys.exit(1)
"""


class RunnerTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.steps = Steps(self.folder, time.monotonic() + 120, dict(os.environ), patience=3)

    def test_a_crash_or_a_hang_costs_only_its_own_problem(self) -> None:
        asked = ["a", "crash", "b", "hang", "c", "spoil", "d"]
        rows = self.steps.ask("step", [sys.executable, "-c", ANSWERER], self.steps.deadline, asked)
        self.assertEqual([row["problem"] for row in rows], ["a", "b", "c", "d"])
        self.assertEqual(len(self.steps.failures), 3)
        for failure, words in zip(
            self.steps.failures, ("crash: it was ended by signal 6", "hang: it hung", "spoil")
        ):
            self.assertIn(words, failure)

    def test_a_program_that_is_missing_has_failed_and_one_that_is_late_has_not(self) -> None:
        self.assertEqual(self.steps.ask("absent", [self.folder / "absent"], self.steps.deadline, ["a"]), [])
        self.assertEqual(self.steps.ask("silent", ["sleep", "600"], time.monotonic() + 0.2, ["a"]), [])
        self.assertEqual([failure.split(":")[0] for failure in self.steps.failures], ["absent"])
        self.assertIn("it ran out of time", self.steps.notes[0])

    def test_patience_shrinks_with_the_time_allowed(self) -> None:
        self.steps.patience = 40
        with mock.patch("steps.LEAST_PATIENCE", 1):
            rows = self.steps.ask(
                "step", [sys.executable, "-c", ANSWERER], time.monotonic() + 8, ["hang", "a"]
            )
        self.assertEqual(rows, [{"problem": "a"}])
        self.assertRegex(self.steps.notes[0], r"stopped at hang after \d s of silence; it hung")

    def test_a_silence_at_the_deadline_is_noted(self) -> None:
        self.steps.ask("step", [sys.executable, "-c", ANSWERER], time.monotonic() + 2.5, ["a", "hang"])
        self.assertRegex(self.steps.notes[0], r"stopped at hang after \d s of silence; it ran out of time")

    def test_a_slow_start_is_no_hang(self) -> None:
        self.steps.patience = 1
        rows = self.steps.ask("step", [sys.executable, "-c", ANSWERER, 2], self.steps.deadline, ["a"])
        self.assertEqual((rows, self.steps.failures), ([{"problem": "a"}], []))

    def test_stray_braces_do_not_hide_the_description(self) -> None:
        ending = Ending(0, 'W {x}\n{}\nI {1} {"description": {"deviceVer": 900}}\n}\n', "")
        self.assertEqual(ending.rows("description"), [{"description": {"deviceVer": 900}}])

    def test_an_experiment_that_crashes_keeps_its_observations(self) -> None:
        found = checks.outcome_of(Ending(-11, "", "trying: a\nobserved: a: right\ntrying: b\n"))
        self.assertEqual((found["as_assumed"], found["observations"]), (None, ["a: right"]))
        self.assertIn(" at b.", found["answer"])

    def visit(self, **suites: list[str]) -> Visit:
        return Visit(self.steps, Machine(False), Report(self.steps.failures), suites, False, sys.executable)

    def test_a_test_that_is_cut_off_is_named(self) -> None:
        visit = self.visit()
        self.steps.until = time.monotonic() + 0.2
        checks.run_tests(visit, "Tests", [(sys.executable, "-c", "import time; time.sleep(600)")])
        self.assertIn(f"cut off: {sys.executable}", visit.report.text())

    def test_a_verdict_on_a_small_sample_says_so(self) -> None:
        for covered, small in (
            (Coverage(3, 207), True),
            (Coverage(4, 4, True), True),
            (Coverage(150, 207), False),
        ):
            visit = self.visit()
            timings.add_speed(visit, "Speed", covered, [1.5], 1)
            self.assertEqual("holds, SMALL SAMPLE" in visit.report.text(), small)

    def test_one_slow_problem_misses_a_target_that_the_mean_meets(self) -> None:
        visit = self.visit()
        for ratios in ([9, 0.7], [9, 0.8]):
            timings.add_speed(visit, "Speed", Coverage(2, 2), ratios, 2, worst=0.8)
        self.assertEqual([m["holds"] for m in visit.report.measures], [False, True])

    def test_the_estimate_is_judged_on_clear_pairs_and_its_constants_are_recovered(self) -> None:
        def plan(kind: str, measured: float, estimated: float, arithmetic: float = 0) -> dict[str, object]:
            terms = {"launches_us": 5, "arithmetic_us": arithmetic, "memory_us": 1}
            return {
                "rung": "whole",
                "class": kind,
                "measured_us": measured,
                "estimated_us": estimated,
                **terms,
            }

        rivals = [plan("other", 200, 105, 100), plan("tensor-core", 205, 50), plan("generic", 600, 100)]
        self.assertEqual(estimate.right_picks(rivals), [False, True])
        assumed = {"launch_us": 5, "share_of_arithmetic": 0.5, "share_of_bandwidth": 0.7}
        found = estimate.measured_constants([{"assumed": assumed, "plain": rivals}])
        self.assertEqual((found["share_of_arithmetic"], found["generic_slowdown"]), (0.25, 3))
        self.assertIsNone(found["share_of_bandwidth"])

    def test_problems_on_the_same_engine_are_counted_and_still_miss(self) -> None:
        times = {"affected": True, "peer_engine": 0, "peer_us": 1, "untuned_us": 1, "tuned_us": 1}
        plans = {"untuned": "engine 0, whole, 1 slices, 0 B", "tuned": "engine 0, split, 2 slices, 0 B"}
        visit = self.visit(depthwise=["a"])
        with mock.patch("timings.measure", return_value=[{"problem": "a", **times, **plans}]):
            timings.time_limited(visit)
        self.assertEqual(
            [(m["same_engine"], m["holds"]) for m in visit.report.measures], [(1, False), (0, False)]
        )
        self.assertIn("is expected", visit.report.text())

    def take(self, first_step_raises: BaseException) -> tuple[dict[str, list[str]], str]:
        def first(_: Visit) -> None:
            raise first_step_raises

        out = self.folder / "out"
        out.mkdir()
        visit = self.visit()
        steps = [
            main.Step("First", 1, first),
            main.Step("Second", 1, lambda v: v.report.notes.append("went on")),
        ]
        with contextlib.redirect_stderr(io.StringIO()):
            main.take_steps(visit, steps, out)
        self.assertEqual(sorted(file.name for file in out.iterdir()), sorted(FILES))
        return json.loads((out / "figures.json").read_text()), (out / "report.md").read_text()

    def test_the_steps_after_a_faulty_one_still_run(self) -> None:
        figures, report = self.take(KeyError("engine"))
        self.assertIn("First: KeyError", figures["failures"][0])
        self.assertIn("went on", report)

    def test_an_interrupted_run_leaves_its_files(self) -> None:
        _, report = self.take(KeyboardInterrupt())
        self.assertIn("interrupted at: First", report)
        self.assertNotIn("went on", report)

    def test_missing_libraries_are_explained(self) -> None:
        _, report = self.take(CannotStart("libcudnn.so.9: cannot open"))
        self.assertIn("libcudnn.so.9: cannot open", report)

    def test_the_models_have_their_published_sizes(self) -> None:
        # torchvision's parameter counts, less the classifier and two values of batch norm for each channel.
        for model, parameters, features in (
            (problems.resnet50, 25_557_032, 2048),
            (problems.mobilenet_v2, 3_504_872, 1280),
        ):
            weights = sum(x.k * (x.c // x.groups * x.r * x.s + 2) for x in model(1))
            self.assertEqual(weights + 1000 * (features + 1), parameters)


if __name__ == "__main__":
    unittest.main()
