"""The steps that ask whether convguard is right on this card, and whether the card is as we assume."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import problems
from machine import KIT, PROGRAM, find_gpu, find_libraries
from report import Coverage
from steps import Ending
from visit import Visit, by_suite

CARD_TESTS = (
    "assumption",
    "engines",
    "own_pressure",
    "other_process",
    "cold_start",
)  # each needs a new process
OTHER_TESTS = (
    ("compat_test",),
    ("tuning_test", "[any-device]"),
    ("threads_test",),
    ("library_test", "~[kernels]"),
)


def start(visit: Visit) -> None:
    """Raises CannotStart if no other step can run."""
    steps, report = visit.steps, visit.report
    visit.machine = find_gpu(steps)
    report.rehearsal = visit.machine.rehearsal
    if report.rehearsal:
        report.heading = (
            f"A rehearsal on the simulator, because {visit.machine.why}. Nothing here is a GPU result."
        )
    found = report.figures["libraries"] = find_libraries(steps, visit.machine, visit.python)
    if found:
        report.notes.append(
            "CUDA {cuda} ({cuda_path}), cuDNN {cudnn} ({cudnn_path}), cuBLAS {cublas}.".format(**found)
        )

    ending = steps.run("describe", visit.machine.command(PROGRAM.name, "describe"), steps.portion(0.7))
    if ending.status != 0:
        steps.fail("describe", ending)
        doctor = steps.run(
            "doctor", visit.machine.command("convguard-doctor", "--built-against", "any"), steps.until
        )
        report.diagnosis = f"{ending.errors}\n{doctor.output}".strip()
        return
    described = ending.rows("description")
    if not described:
        steps.fail("describe", "it printed no description")
        return
    card = report.figures["description"] = described[0]["description"]
    if not report.rehearsal:
        report.heading = f"On the {card.get('deviceName', 'GPU')}."


def check_results(visit: Visit) -> None:
    batch = 1 if visit.machine.rehearsal else 8  # on the simulator the CPU computes
    models = {"ResNet-50": problems.resnet50(batch), "MobileNetV2": problems.mobilenet_v2(batch)}
    suites = {name: problems.expand(layers, every_form=not visit.quick) for name, layers in models.items()}
    command = visit.machine.command(PROGRAM.name, "check")
    failures = len(visit.steps.failures)
    answers = visit.steps.ask("check", command, visit.steps.until, problems.interleave(suites))
    visit.report.figures["checked"] = answers
    for name, covered, rows in by_suite(suites, answers):
        worst = max((row["share_of_tolerance"] for row in rows), default=0)
        result = f"{len(rows)} right; the worst error is {worst:.0%} of its tolerance" if rows else "-"
        has_failed = len(visit.steps.failures) > failures
        holds = True if len(rows) == len(suites[name]) else False if has_failed else None
        visit.report.add(
            f"{name}: results at batch {batch}, three directions", covered, result, "all right", holds
        )


def outcome_of(ending: Ending) -> dict[str, Any]:
    """An experiment's answer, or else what it had observed by the time it ended."""
    if answers := ending.rows("as_assumed"):
        return answers[0]
    observations = re.findall(r"observed: (.*)", ending.errors)
    tried = re.findall(r"trying: (.*)", ending.errors)
    where = f" at {tried[-1]}" if tried else ""
    answer = f"No answer: {ending}{where}. Observations kept: {len(observations)}."
    return {"answer": answer, "as_assumed": None, "observations": observations}


def run_experiments(visit: Visit) -> None:
    steps = visit.steps
    listing = steps.run("experiments", [PROGRAM, "experiment"], steps.portion(0.2))
    steps.judge("experiments", listing)
    listed = listing.rows("question")
    for done, experiment in enumerate(listed):
        name = f"experiment-{experiment['name']}"
        command = visit.machine.command(PROGRAM.name, "experiment", experiment["name"])
        ending = steps.run(name, command, steps.portion(max(0.35, 1 / (len(listed) - done))))
        steps.judge(name, ending)
        visit.report.experiments.append({**experiment, **outcome_of(ending)})


def run_tests(visit: Visit, measure: str, commands: list[tuple[str, ...]]) -> None:
    steps = visit.steps
    steps.environment["CONVGUARD_TEST_FILL_GPU"] = "1"
    steps.environment["CONVGUARD_TEST_DATA"] = str(KIT / "data")
    if not (KIT / "data").is_dir():
        del steps.environment["CONVGUARD_TEST_DATA"]
    passed = failed = skipped = 0
    cut_off = []
    for done, words in enumerate(commands):
        name = "-".join(re.findall(r"\w+", " ".join(words)))
        ending = steps.run(
            name, visit.machine.command(*words), steps.portion(max(0.5, 1 / (len(commands) - done)))
        )
        if ending.status is None:
            cut_off.append(" ".join(words))
        if re.search(r"^test cases: +\d+ \| +\d+ skipped$", ending.output, re.MULTILINE):
            skipped += 1
        elif ending.status == 0:
            passed += 1
        elif ending.status is not None or "FAILED:" in ending.output:
            failed += 1
            steps.fail(name, ending)
    ended = passed + failed + skipped
    holds = False if failed else True if ended == len(commands) else None
    result = f"{passed} passed, {failed} failed, {skipped} skipped"
    if cut_off:
        result += f"; cut off: {', '.join(cut_off)}"
    visit.report.add(measure, f"{ended} of {len(commands)}", result, "all pass", holds)


def run_card_tests(visit: Visit) -> None:
    run_tests(visit, "Tests that need a card", [("card_test", f"[{tag}]") for tag in CARD_TESTS])

    steps, example = visit.steps, KIT / "bin/legacy_before"
    alone = steps.run("legacy", visit.machine.command(example.name), steps.portion(0.5))
    guarded = steps.run("legacy", visit.machine.command("convguard-exec", "--", example), steps.until)
    holds = None if None in (alone.status, guarded.status) else alone.status == 1 and guarded.status == 0
    result = f"alone {alone}; under convguard-exec {guarded}"
    visit.report.add("The legacy example", "1 of 1", result, "status 1, then 0", holds)
    if holds is False:
        steps.fail("legacy", result)


def run_kernel_tests(visit: Visit) -> None:
    """A quick run takes the blocks of networks, and the activations."""
    tags = "[kernels][quick]" if visit.quick else "[kernels]"
    run_tests(visit, "Tests of our own kernels", [("library_test", tags)])


def run_other_tests(visit: Visit) -> None:
    run_tests(visit, "The library's other tests", list(OTHER_TESTS))


def nearest_shipped(card: dict[str, Any]) -> Path | None:
    """Of the descriptions with the card's compute capability, the one with the nearest count of SMs."""
    shipped = {file: json.loads(file.read_text()) for file in sorted(KIT.glob("gpus/*.json"))}
    alike = [file for file in shipped if shipped[file]["deviceVer"] == card["deviceVer"]]
    key = "multiProcessorCount"
    return min(alike, key=lambda file: abs(shipped[file][key] - card[key]), default=None)


def compare_rankings(visit: Visit) -> None:
    steps, report = visit.steps, visit.report
    card = report.figures.get("description")
    descriptions = {}
    if card:
        descriptions["its own description"] = steps.folder / "card.json"
        descriptions["its own description"].write_text(json.dumps(card))
        if file := nearest_shipped(card):
            descriptions[f"gpus/{file.name}"] = file
            ours = json.loads(file.read_text())
            keys = sorted(key for key in {*ours, *card} if ours.get(key) != card.get(key))
            changes = ", ".join(f"{key} ({ours.get(key)} against {card.get(key)})" for key in keys)
            report.notes.append(f"gpus/{file.name} differs from the card in {changes or 'nothing'}.")
        else:
            report.notes.append("gpus/ has no such card; add the description in figures.json.")

    rank = visit.machine.command(PROGRAM.name, "rank", compute=False)
    asked = problems.interleave(visit.suites)
    live = {row["problem"]: row for row in steps.ask("rank", rank, steps.portion(0.5), asked)}
    report.figures["rankings"] = {"live": list(live.values())}
    for done, (source, file) in enumerate(descriptions.items()):
        rows = steps.ask(
            "rank-described", [*rank, file], steps.portion(1 / (len(descriptions) - done)), list(live)
        )
        report.figures["rankings"][f"where {source} differs"] = [
            row for row in rows if row != live[row["problem"]]
        ]
        same = [
            sum(row[key] == live[row["problem"]][key] for row in rows)
            for key in ("ranking", "plan", "plan_8mib")
        ]
        result = "{} rankings, {} plans and {} plans at 8 MiB equal the card's".format(*same) if rows else "-"
        holds = min(same) == len(rows) if rows else None
        report.add(
            f"Planning without a GPU, from {source}",
            Coverage(len(rows), len(asked), visit.quick),
            result,
            "all equal",
            holds,
        )
