"""experiments_test.py SIMULATOR PROGRAM: the kit's experiments, on a simulator that is made to misbehave."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import unittest
from typing import Any

SIMULATOR, PROGRAM = sys.argv[1:3]
REFUSE = "cudnnBackendExecute=CUDNN_STATUS_NOT_SUPPORTED"


class ExperimentsTest(unittest.TestCase):
    def outcome(self, name: str, *options: str) -> Any:
        command = [SIMULATOR, *options, "--", PROGRAM, "experiment", name]
        ending = subprocess.run(command, capture_output=True, text=True, timeout=120)
        self.assertEqual(ending.returncode, 0, ending.stderr)
        found = json.loads(ending.stdout)
        self.assertEqual(re.findall("observed: (.*)", ending.stderr), found["observations"])
        return found

    def test_a_refused_launch_costs_only_its_own_plan(self) -> None:
        found = self.outcome("winograd", "--fail", f"{REFUSE}@3")
        self.assertIs(found["as_assumed"], True)
        self.assertIn("another reason: 1.", found["answer"])
        # cuDNN does not mark this one, so only the library's rule finds it.
        self.assertRegex("\n".join(found["observations"]), r"backward-filter .* engine 17 \(Winograd")

    def test_a_question_that_was_not_put_is_not_settled(self) -> None:
        for name in ("winograd", "capture", "relu-nan"):
            self.assertIsNone(self.outcome(name, "--fail", REFUSE)["as_assumed"], name)
        self.assertIsNone(self.outcome("partial-write")["as_assumed"])

    def test_a_refusal_on_a_full_card_puts_the_question(self) -> None:
        for name in ("partial-write", "partial-write-new-plan"):
            self.assertIs(self.outcome(name, "--fail", f"{REFUSE}@3")["as_assumed"], True, name)

    def test_capture_is_blamed_only_if_a_direct_launch_works(self) -> None:
        self.assertIs(self.outcome("capture", "--fail", f"{REFUSE}@3")["as_assumed"], False)
        found = self.outcome("capture", "--wrong-engine", "0")
        self.assertIs(found["as_assumed"], True)
        self.assertIn("fail for another reason", found["answer"])

    def test_a_start_is_measured_with_its_context(self) -> None:
        found = self.outcome("create")
        self.assertIs(found["as_assumed"], True)
        for words in ("context takes 320 MiB", "handle 64 MiB", "for the context", "from cudnnCreate"):
            self.assertIn(words, found["answer"])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
