"""Finding the machine's GPU, and the CUDA and cuDNN that the kit's programs can load."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from steps import Steps

KIT = Path(__file__).resolve().parent.parent
PROGRAM = KIT / "bin/convguard-kit"


class CannotStart(Exception):
    """The kit's programs find no CUDA and cuDNN that they can load."""


@dataclass
class Machine:
    rehearsal: bool  # the simulator stands in for a GPU
    why: str = ""  # that is so
    launcher: bool = False  # each program has to be put on the simulator

    def command(self, program: str, *arguments: object, compute: bool = True) -> list[object]:
        """`program` is one of the kit's, or a path."""
        options = [] if compute else ["--no-compute"]
        launcher = [KIT / "bin/convguard-sim", *options, "--"] if self.launcher else []
        return [*launcher, KIT / "bin" / program, *arguments]


def find_gpu(steps: Steps) -> Machine:
    """A GPU whose driver fails to start still counts as one, so that the report says why."""
    if "CONVGUARD_SIM" in os.environ:
        return Machine(True, "the kit was started under convguard-sim")
    chosen = os.environ.get("CONVGUARD_RUN_ON")
    if chosen == "gpu":
        return Machine(False)
    if chosen == "simulator":
        return Machine(True, "CONVGUARD_RUN_ON asks for it", launcher=True)
    # In another process, since a driver can hang.
    question = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    ending = steps.run("driver", [sys.executable, "-c", question], steps.portion(0.3))
    stub, no_device = "34", "100"
    if ending.status == 1 or ending.output.strip() == stub:
        return Machine(True, "this machine has no NVIDIA driver", launcher=True)
    if ending.output.strip() == no_device:
        return Machine(True, "the driver sees no GPU", launcher=True)
    return Machine(False)


def library_paths(steps: Steps, python: str) -> Iterator[list[Path]]:
    """A library path for each cuDNN that is installed: the user's own, PyTorch's, and then the system's."""
    given = [Path(folder).resolve() for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    question = "import sys; print(*sys.path[1:], sep='\\n')"
    sites = map(Path, steps.run("python", [python, "-c", question], steps.portion(0.2)).output.splitlines())
    wheels = [
        folder
        for site in sites
        for form in ("nvidia/*/lib", "torch/lib")
        for folder in sorted(site.glob(form))
    ]
    homes = [
        Path(os.environ[name]) for name in ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH") if os.environ.get(name)
    ]
    homes += sorted(Path("/usr/local").glob("cuda*"))
    system = [folder for home in homes for folder in (home / "lib64", home / "lib") if folder.is_dir()]

    # The CUDA that came with a cuDNN goes before any other.
    for group in (given, wheels, system):
        for folder in group:
            if (folder / "libcudnn.so.9").exists():
                yield list(dict.fromkeys([folder, *group, *given, *wheels, *system]))
    yield [*given, *system, *wheels]  # whichever cuDNN the loader finds by itself


def find_libraries(steps: Steps, machine: Machine, python: str) -> dict[str, str]:
    """Sets the library path of `steps`, and returns what then loads. Raises CannotStart if nothing does."""
    complaints: list[str] = []
    for folders in library_paths(steps, python):
        steps.environment["LD_LIBRARY_PATH"] = ":".join(map(str, folders))
        # On the simulator in a rehearsal, because some releases of cuDNN do not load without a driver.
        ending = steps.run("libraries", machine.command(PROGRAM.name, "libraries"), steps.portion(0.7))
        if ending.status == 0:
            if complaints:
                steps.notes.append("Another cuDNN was tried first, and did not load; see libraries.log.")
            return ending.rows("cudnn_path")[0]
        if ending.status is None:  # a slow disk, perhaps; the later steps may still work
            steps.fail("libraries", ending)
            return {}
        complaints.append(ending.errors.strip() or str(ending))
    built_with = (KIT / "built-with.txt").read_text().strip()
    raise CannotStart(
        f"The kit's programs do not start here. They were built with {built_with}, and need the same major "
        "version of each. Put the folders of those libraries on LD_LIBRARY_PATH, or give --python the "
        "interpreter whose wheels hold them.\n\n" + "\n\n".join(dict.fromkeys(complaints))
    )
