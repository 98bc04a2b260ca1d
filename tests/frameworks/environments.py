"""Python and conda environments that are made for one comparison, and programs that run in them."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
SIMULATOR_STATUSES = (69, 70)  # the simulator gave up, which says nothing of the installation
PYTHON = "3.11"  # every pinned release has a wheel for it

# The machine's own CUDA is hidden, by emptying the loader's cache in a mount namespace.
WITHOUT_SYSTEM_CUDA = [
    *("unshare", "--map-root-user", "--mount", "sh", "-c"),
    'mount --bind /dev/null /etc/ld.so.cache && exec "$@"',
    "sh",
]
INHERITED_SETTINGS = (
    "LD_LIBRARY_PATH",
    "PYTHONPATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CUDA_HOME",
    "CUDA_PATH",
)


class SetUpError(Exception):
    """The environment could not be made, so nothing was compared."""


class Disagreement(Exception):
    """A program did not do what was expected."""


@dataclass
class Environment:
    build: Path
    folder: Path
    library_path: list[str] = field(default_factory=list)
    simulator_options: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    installer: list[str] = field(default_factory=list)
    # Replaces a cuDNN that a command installs, if that is too old for the simulator to plan with.
    cudnn_for_simulator: str | None = None

    @property
    def prefix(self) -> Path:
        return self.folder / "the environment"  # the space shows whether commands are quoted

    @property
    def python(self) -> Path:
        return self.prefix / "bin/python"

    def variables(self) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if name not in INHERITED_SETTINGS}
        if self.library_path:
            kept["LD_LIBRARY_PATH"] = ":".join(self.library_path)
        return kept | self.settings | {"PYTHONNOUSERSITE": "1", "CONDA_OVERRIDE_CUDA": "11.2"}

    def call(self, *command: str | Path) -> str:
        done = subprocess.run(command, env=self.variables(), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SetUpError(f"{' '.join(map(str, command))}\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def with_uv(self, *requirements: str) -> None:
        self.call("uv", "venv", "--python", PYTHON, self.prefix)
        self.installer = ["uv", "pip"]
        self.install(*requirements)

    def with_pip(self, *requirements: str) -> None:
        self.call(sys.executable, "-m", "venv", self.prefix)
        self.call(self.python, "-m", "pip", "install", "--no-compile", *requirements)

    def with_conda(self, *requirements: str) -> None:
        client = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
        if client is None:
            raise SetUpError("this needs micromamba, mamba or conda")
        self.installer = [client]
        self.call(
            client,
            "create",
            "-y",
            "-p",
            self.prefix,
            "--override-channels",
            "-c",
            "conda-forge",
            *requirements,
        )

    def install(self, *arguments: str) -> None:
        self.call("uv", "pip", "install", "--python", self.python, *arguments)

    def uninstall(self, package: str) -> None:
        """Leaves the packages that require it in place."""
        if self.installer[0] == "uv":
            self.call("uv", "pip", "uninstall", "--python", self.python, package)
        else:
            self.call(*self.installer, "remove", "-y", "--force", "-p", self.prefix, package)

    def put_wheels_on_path(self) -> None:
        self.library_path += map(str, sorted(self.prefix.glob("lib/*/site-packages/nvidia/*/lib")))

    def put_system_on_path(self) -> None:
        """The CUDA and cuDNN that convguard was built with."""
        files = (self.build / "nvidia-libraries.txt").read_text().splitlines()
        self.library_path += dict.fromkeys(str(Path(file).parent) for file in files)

    def put_cudnn_on_path(self, requirement: str) -> None:
        target = self.folder / "elsewhere"
        self.install("--no-deps", "--target", str(target), requirement)
        self.library_path.append(str(target / "nvidia/cudnn/lib"))

    def paste(self, command: str) -> None:
        """Runs a command as a user's shell would, and keeps the library path that it leaves."""
        path = self.call("sh", "-c", f'{{ {command}\n}} >&2 && printf %s "$LD_LIBRARY_PATH"')
        self.library_path = path.split(":") if path else []

    def simulate(self, command: Sequence[str | Path]) -> subprocess.CompletedProcess[str]:
        simulator: list[str | Path] = [self.build / "bin/convguard-sim", *self.simulator_options, "--"]
        return subprocess.run(
            [*WITHOUT_SYSTEM_CUDA, *simulator, *command],
            env=self.variables(),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=900,
            check=False,
        )
