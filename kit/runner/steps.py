"""Running the kit's programs, so that a crash or a hang costs little and all of them keep to one deadline."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Python 3.8 cannot evaluate it
    Row = dict[str, Any]

UNAVAILABLE = 77  # the exit status of a peer that is not installed
RESTARTS = 3


@dataclass
class Ending:
    status: int | None  # None if it had to be stopped; negative for a signal
    output: str
    errors: str
    hung: bool = False  # it was stopped for its silence, before its time was spent

    def __str__(self) -> str:
        if self.status is None:
            return "it hung" if self.hung else "it ran out of time"
        if self.status < 0:
            return f"it was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"it ended with status {self.status}"

    def rows(self) -> list[Row]:
        """Its whole lines of JSON. A library may print other lines between them."""
        found = []
        for line in self.output.splitlines():
            with contextlib.suppress(ValueError):
                if line.startswith("{"):
                    found.append(json.loads(line))
        return found


@dataclass
class Steps:
    """Each step may take its share of the time that is left, so what one saves goes to the later ones."""

    folder: Path  # for logs, and the programs' working folder
    deadline: float
    environment: dict[str, str]
    patience: float = 40  # seconds that one problem may take
    failures: list[str] = field(default_factory=list)
    until: float = 0  # when the present step must end

    def begin(self, title: str, share: float) -> None:
        seconds = max(self.deadline - time.monotonic(), 0) * share
        print(f"==> {title} (at most {seconds:.0f} s)", file=sys.stderr, flush=True)
        self.until = time.monotonic() + seconds

    def portion(self, share: float) -> float:
        """When a part of the present step must end, if it may take this share of what the step has left."""
        return time.monotonic() + max(self.until - time.monotonic(), 0) * share

    def run(
        self, name: str, command: Sequence[object], until: float, problems: Sequence[str] | None = None
    ) -> Ending:
        """All that it prints is added to NAME.log. One that is given `problems` has to keep answering."""
        words = [str(word) for word in command]
        source, sink, errors = (self.folder / f"{name}.{end}" for end in ("in", "out", "err"))
        source.write_text("".join(f"{line}\n" for line in problems or ()))
        # Files rather than pipes, which a process that is stuck in the driver would hold open.
        with source.open() as stdin, sink.open("w") as stdout, errors.open("w") as stderr:
            try:
                child = subprocess.Popen(
                    words,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=self.folder,
                    env=self.environment,
                    start_new_session=True,
                )
            except OSError as fault:
                print(fault, file=stderr)
                status: int | None = 127
            else:
                status = self.wait(child, until, None if problems is None else sink)
        hung = status is None and time.monotonic() < until
        ending = Ending(
            status, sink.read_text("utf-8", "replace"), errors.read_text("utf-8", "replace"), hung
        )
        with (self.folder / f"{name}.log").open("a", encoding="utf-8", errors="replace") as log:
            log.write(f"$ {' '.join(words)}\n{ending.output}{ending.errors}[{ending}]\n")
        for file in (source, sink, errors):
            file.unlink()
        return ending

    def wait(self, child: subprocess.Popen[bytes], until: float, answers: Path | None) -> int | None:
        size, heard = 0, time.monotonic()
        try:
            while child.poll() is None and time.monotonic() < until:
                if answers is None or answers.stat().st_size != size:
                    size, heard = answers.stat().st_size if answers else 0, time.monotonic()
                elif time.monotonic() > heard + self.patience:
                    break
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(0.2)
            return child.poll()
        finally:  # also whatever it has started, which may hold the card's memory
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(2)

    def fail(self, name: str, why: object) -> None:
        self.failures.append(f"{name}: {why}; see {name}.log")

    def ask(self, name: str, command: Sequence[object], until: float, problems: Sequence[str]) -> list[Row]:
        """The answers that come in time, less the failures. A crash or a hang costs only its own problem."""
        rows: list[Row] = []
        for _ in range(1 + RESTARTS):
            if len(rows) >= len(problems):
                break
            ending = self.run(name, command, until, problems[len(rows) :])
            answers = ending.rows()
            rows += answers
            if ending.status in (0, UNAVAILABLE) or (ending.status is None and not ending.hung):
                if ending.status is None and not rows:
                    self.fail(name, "it answered nothing in its time")
                break
            if (ending.hung or (ending.status or 0) < 0) and len(rows) < len(problems):
                rows.append({"problem": problems[len(rows)], "failure": str(ending)})
            elif not answers or "failure" not in answers[-1]:  # or else a problem has spoilt its CUDA context
                self.fail(name, ending)
                break
        for row in rows:
            if "failure" in row:
                self.fail(name, f"{row['problem']}: {row['failure']}")
        return [row for row in rows if "failure" not in row]
