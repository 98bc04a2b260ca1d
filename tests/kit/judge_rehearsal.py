"""judge_rehearsal.py OUT SITE: checks what a quick rehearsal left, and that it used SITE's cuDNN if any."""

import json
import sys
import tarfile
from pathlib import Path

out, site = map(Path, sys.argv[1:])
assert sorted(file.name for file in out.iterdir()) == ["figures.json", "logs.tar.gz", "report.md"]
assert "Nothing here is a GPU result" in (out / "report.md").read_text()
with tarfile.open(out / "logs.tar.gz") as logs:
    assert "logs/check.log" in logs.getnames()

figures = json.loads((out / "figures.json").read_text())
assert figures["rehearsal"] and not figures["failures"]
assert figures["description"]["deviceVer"] == 900
if (site / "nvidia").is_dir():
    assert figures["libraries"]["cudnn_path"].startswith(str(site)), figures["libraries"]

# ResNet-50 has 23 distinct convolutions and MobileNetV2 30.
assert len({row["problem"] for row in figures["checked"]}) == 3 * (23 + 30)
# The simulator is what we assume of a card, so any other verdict is a fault of the experiment.
# Its launches need no memory, so none fails on a full card, and these two questions cannot be put.
cannot_be_put = ("partial-write", "partial-write-new-plan")
assert len(figures["experiments"]) >= 9
for experiment in figures["experiments"]:
    assert experiment["as_assumed"] is (None if experiment["name"] in cannot_be_put else True), experiment
assert all(measure["holds"] for measure in figures["measures"] if not measure.get("timed")), figures[
    "measures"
]
assert all(row["tuned_us"] > 0 and row["peer_us"] > 0 for row in figures["tuned"])
assert any(not row["problem"].endswith(" 1") for row in figures["tuned"]), "no depthwise layer was timed"
for timed in (
    "tiled_us",
    "plain_us",
    "depthwise_us",
    "engine_0_us",
    "epilogue_us",
    "copy_us",
    "bias_gradient_us",
    "cudnn_bias_gradient_us",
):
    assert any(row.get(timed, 0) > 0 for row in figures["kernels"]), timed
for group in ("plain", "biased", "misaligned"):
    assert any(len(row.get(group, [])) > 1 for row in figures["estimates"]), group
