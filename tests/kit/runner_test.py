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

import main
import problems
from machine import CannotStart, Machine
from report import FILES, Report
from steps import Steps
from visit import Visit

ANSWERER = """
import json, os, sys, time
for problem in map(str.strip, sys.stdin):
    print("a library's own chatter", flush=True)
    if problem == "crash":
        os.abort()
    if problem == "hang":
        time.sleep(600)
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

    def test_a_program_that_is_missing_or_silent_is_a_failure(self) -> None:
        self.assertEqual(self.steps.ask("absent", [self.folder / "absent"], self.steps.deadline, ["a"]), [])
        self.assertEqual(self.steps.ask("silent", ["sleep", "600"], time.monotonic() + 0.2, ["a"]), [])
        self.assertEqual([failure.split(":")[0] for failure in self.steps.failures], ["absent", "silent"])

    def take(self, first_step_raises: BaseException) -> tuple[dict[str, list[str]], str]:
        def first(_: Visit) -> None:
            raise first_step_raises

        out = self.folder / "out"
        out.mkdir()
        visit = Visit(self.steps, Machine(False), Report(self.steps.failures), {}, True, sys.executable)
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
