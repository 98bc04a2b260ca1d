"""What a run of the kit has found, and the three files that it leaves."""

from __future__ import annotations

import json
import tarfile
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tables import table, verdict

FILES = ("report.md", "figures.json", "logs.tar.gz")


@dataclass
class Coverage:
    answered: int
    asked: int
    sampled: bool = False  # only a few of the suite's problems were asked
    counted: str = ""  # which of the answers the figure comes from, if not from all

    def __str__(self) -> str:
        return f"{self.counted}{' in ' if self.counted else ''}{self.answered} of {self.asked}"

    def is_small(self) -> bool:
        return self.answered > 0 and (self.sampled or 2 * self.answered < self.asked)


@dataclass
class Report:
    failures: list[str]
    rehearsal: bool = False
    heading: str = "The GPU did not say what it is."
    measures: list[dict[str, Any]] = field(default_factory=list)
    experiments: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    diagnosis: str = ""  # why cuDNN does not start
    figures: dict[str, Any] = field(default_factory=dict)  # each step's own results, whole

    def add(
        self,
        measure: str,
        covered: Coverage | str,
        result: str,
        target: str = "",
        holds: bool | None = None,
        **more: object,
    ) -> None:
        row = {"measure": measure, "covered": str(covered), "result": result, "target": target}
        small_sample = isinstance(covered, Coverage) and covered.is_small()
        self.measures.append({**row, "holds": holds, "small_sample": small_sample, **more})

    def text(self) -> str:
        mark = " (simulator)" if self.rehearsal else ""

        def measure_row(m: dict[str, Any]) -> list[str]:
            result = m["result"] + mark if m["result"] != "-" else "-"
            judged = "no GPU result" if self.rehearsal and m.get("timed") else verdict(m["holds"])
            remarks = [judged if m["target"] else "", "SMALL SAMPLE" if m["small_sample"] else ""]
            return [m["measure"], m["covered"], result, m["target"], ", ".join(filter(None, remarks))]

        def experiment_row(e: dict[str, Any]) -> list[str]:
            judged = {True: "as assumed", False: "DIFFERS", None: "not settled"}[e["as_assumed"]]
            return [e["question"], e["answer"] + mark, judged]

        most_shown = 20
        failures = [f"FAILED {failure}" for failure in self.failures[:most_shown]]
        if len(self.failures) > most_shown:
            failures.append(f"{len(self.failures) - most_shown} more failures are in figures.json.")
        parts = [
            self.heading,
            "\n".join(f"- {line}" for line in failures),
            textwrap.indent(self.diagnosis, "    "),
        ]
        if self.experiments:
            parts.append(
                table(["Question", "Answer", "Verdict"], [experiment_row(e) for e in self.experiments])
            )
        if self.measures:
            header = ["Measure", "Covered", "Result", "Target", "Verdict"]
            parts.append(table(header, [measure_row(m) for m in self.measures]))
        parts.append("\n".join(f"- {note}" for note in self.notes))
        return "\n\n".join(part for part in parts if part) + "\n"

    def write(self, out: Path, logs: Path) -> None:
        summary = {"rehearsal": self.rehearsal, "failures": self.failures, "measures": self.measures}
        figures = {**summary, "experiments": self.experiments, "notes": self.notes, **self.figures}
        report, data, archive = (out / name for name in FILES)
        report.write_text(self.text(), "utf-8", "replace")
        data.write_text(json.dumps(figures, indent=1) + "\n")
        with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
            for log in sorted(logs.glob("*.log")):
                tar.add(log, f"logs/{log.name}")
