"""Running the kit's programs, so that a crash or a hang costs little and all of them keep to one deadline."""

from __future__ import annotations

import contextlib
import json
import os
import re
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
READY = "ready"  # the line that a program prints before it reads its first problem
LEAST_PATIENCE = 10


@dataclass
class Ending:
    status: int | None  # None if it had to be stopped; negative for a signal
    output: str
    errors: str
    hung: bool = False  # it was stopped for its silence, before its time was spent
    silence: float | None = None  # seconds since it was ready or last answered; None if it never did either

    def __str__(self) -> str:
        if self.status is None:
            return "it hung" if self.hung else "it ran out of time"
        if self.status < 0:
            return f"it was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"it ended with status {self.status}"

    def rows(self, key: str) -> list[Row]:
        """Its whole lines of JSON that have `key`. A library may print other lines, or begin one of ours."""
        found = []
        for line in self.output.splitlines():
            for brace in re.finditer("{", line):
                with contextlib.suppress(ValueError):
                    if key in (row := json.loads(line[brace.start() :])):
                        found.append(row)
                    break
        return found


@dataclass
class Steps:
    """Each step may take its share of the time that is left, so what one saves goes to the later ones."""

    folder: Path  # for logs, and the programs' working folder
    deadline: float
    environment: dict[str, str]
    patience: float = 40  # the most seconds that one problem may take
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    until: float = 0  # when the present step must end

    def begin(self, title: str, share: float) -> None:
        seconds = max(self.deadline - time.monotonic(), 0) * share
        print(f"==> {title} (at most {seconds:.0f} s)", file=sys.stderr, flush=True)
        self.until = time.monotonic() + seconds

    def portion(self, share: float) -> float:
        """When a part of the present step must end, if it may take this share of what the step has left."""
        return time.monotonic() + max(self.until - time.monotonic(), 0) * share

    def run(
        self,
        name: str,
        command: Sequence[object],
        until: float,
        problems: Sequence[str] = (),
        patience: float | None = None,
    ) -> Ending:
        """All that it prints is added to NAME.log. With `patience`, it has to keep answering once ready."""
        words = [str(word) for word in command]
        source, sink, errors = (self.folder / f"{name}.{end}" for end in ("in", "out", "err"))
        source.write_text("".join(f"{line}\n" for line in problems))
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
                ending = Ending(127, "", "")
            else:
                ending = self.wait(child, until, sink, patience)
        ending.output, ending.errors = (file.read_text("utf-8", "replace") for file in (sink, errors))
        with (self.folder / f"{name}.log").open("a", encoding="utf-8", errors="replace") as log:
            log.write(f"$ {' '.join(words)}\n{ending.output}{ending.errors}[{ending}]\n")
        for file in (source, sink, errors):
            file.unlink()
        return ending

    def wait(
        self, child: subprocess.Popen[bytes], until: float, output: Path, patience: float | None
    ) -> Ending:
        """The ending has no text yet."""
        sign_of_life = re.compile(f'{READY}$|{{"problem"'.encode(), re.MULTILINE)
        size = signs = 0
        heard = silence = None
        try:
            while child.poll() is None and time.monotonic() < until:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(0.2)
                if patience is None:
                    continue
                if output.stat().st_size != size:
                    text = output.read_bytes()
                    size, count = len(text), len(sign_of_life.findall(text))
                    if count > signs:
                        signs, heard = count, time.monotonic()
                silence = None if heard is None else time.monotonic() - heard
                if silence is not None and silence > patience and child.poll() is None:
                    return Ending(None, "", "", True, silence)
            return Ending(child.poll(), "", "", False, silence)
        finally:  # also whatever it has started, which may hold the card's memory
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(2)

    def fail(self, name: str, why: object) -> None:
        self.failures.append(f"{name}: {why}; see {name}.log")

    def judge(self, name: str, ending: Ending) -> bool:
        """Whether it ended well. One that only ran out of time has not failed."""
        if ending.status is None and not ending.hung:
            self.notes.append(f"{name}: {ending}.")
        elif ending.status != 0:
            self.fail(name, ending)
        return ending.status == 0

    def note_stop(self, name: str, ending: Ending, problem: str) -> None:
        """Also when its time was spent, since a hang that began late looks no different."""
        when = "before it was ready" if ending.silence is None else f"after {ending.silence:.0f} s of silence"
        self.notes.append(f"{name}: stopped at {problem} {when}; {ending}.")

    def ask(self, name: str, command: Sequence[object], until: float, problems: Sequence[str]) -> list[Row]:
        """The answers that come in time, less the failures. A crash or a hang costs only its own problem."""
        rows: list[Row] = []
        # Short enough that a hang is noticed, and the other problems tried, within the time allowed.
        patience = min(self.patience, max((until - time.monotonic()) / 4, LEAST_PATIENCE))
        for _ in range(1 + RESTARTS):
            if len(rows) >= len(problems):
                break
            ending = self.run(name, command, until, problems[len(rows) :], patience)
            answers = ending.rows("problem")
            rows += answers
            if ending.status is None:
                self.note_stop(name, ending, problems[len(rows)] if len(rows) < len(problems) else "its exit")
            if ending.status in (0, UNAVAILABLE) or (ending.status is None and not ending.hung):
                break
            if (ending.hung or (ending.status or 0) < 0) and len(rows) < len(problems):
                rows.append({"problem": problems[len(rows)], "failure": str(ending)})
            elif not answers or "failure" not in answers[-1]:  # or else a problem has spoilt its CUDA context
                self.fail(name, ending)
                break
        else:
            if len(rows) < len(problems):
                self.notes.append(f"{name}: given up after {RESTARTS} restarts, at {problems[len(rows)]}.")
        for row in rows:
            if "failure" in row:
                self.fail(name, f"{row['problem']}: {row['failure']}")
        return [row for row in rows if "failure" not in row]
