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

# A mount namespace hides the machine's own CUDA, by emptying the loader's cache and the toolkit's folder.
# Some frameworks look in that folder by themselves.
WITHOUT_SYSTEM_CUDA = [
    *("unshare", "--map-root-user", "--mount", "sh", "-c"),
    'mount --bind /dev/null /etc/ld.so.cache && { [ ! -d "$0" ] || mount -t tmpfs none "$0"; } && exec "$@"',
]
INHERITED_SETTINGS = (
    "LD_LIBRARY_PATH",
    "PYTHONPATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CUDA_HOME",
    "CUDA_PATH",
    "CONDA_DEFAULT_ENV",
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
    place: str = "the environment"  # the space shows whether commands are quoted
    # What a project's user types next, and what would undo a cure that went past its tool.
    sync: list[str] = field(default_factory=list)
    beside: list[str] = field(default_factory=list)

    @property
    def prefix(self) -> Path:
        return self.folder / self.place

    @property
    def python(self) -> Path:
        return self.prefix / "bin/python"

    def variables(self) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if name not in INHERITED_SETTINGS}
        if self.library_path:
            kept["LD_LIBRARY_PATH"] = ":".join(self.library_path)
        return kept | {"PYTHONNOUSERSITE": "1", "CONDA_OVERRIDE_CUDA": "12.9"} | self.settings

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
        self.install_with_pip(*requirements)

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

    def with_project(self, tool: str, *requirements: str) -> None:
        """A project of uv, Poetry or pixi. The latter two come from conda-forge."""
        project = self.folder / "the project"
        if tool != "uv":
            self.place = "tools"
            self.with_conda(tool, f"python={PYTHON}")
            self.settings["PATH"] = f"{self.prefix}/bin:{os.environ['PATH']}"
        self.place = "the project/" + (".pixi/envs/default" if tool == "pixi" else ".venv")
        if tool == "pixi":
            self.call("pixi", "init", "--channel", "conda-forge", project)
            self.call("pixi", "add", "--manifest-path", project, *requirements)
            self.sync = ["pixi", "install", "--manifest-path", str(project)]
            return
        project.mkdir()
        (project / "pyproject.toml").write_text(
            f'[project]\nname = "app"\nversion = "1"\nrequires-python = "=={PYTHON}.*"\ndependencies = []\n'
            "[tool.poetry]\npackage-mode = false\n"
        )
        self.settings["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"
        self.call(tool, "add", "--directory", project, *requirements)
        self.sync = [tool, "sync", "--directory", str(project)]

    def install(self, *arguments: str) -> None:
        self.call("uv", "pip", "install", "--python", self.python, *arguments)

    def install_with_pip(self, *requirements: str) -> None:
        self.call(self.python, "-m", "pip", "install", "--no-compile", *requirements)

    def uninstall(self, package: str) -> None:
        """Leaves the packages that require it in place."""
        if self.installer[0] == "uv":
            self.call("uv", "pip", "uninstall", "--python", self.python, package)
        else:
            self.call(*self.installer, "remove", "-y", "--force", "-p", self.prefix, package)

    def start_kernel(self, notebook: str, size: str) -> None:
        """From now on each program runs beside a stand-in for a Jupyter kernel, which holds that much."""
        self.beside = [sys.executable, str(PROGRAMS / "beside_kernel.py"), notebook, size]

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
        """Runs a command in a shell. Only what lasts counts, so a new one then activates the environment."""
        self.call("sh", "-c", command)
        if self.sync:
            self.call(*self.sync)
        scripts = '"$0"/bin/activate "$0"/etc/conda/activate.d/convguard.sh'
        activate = f'for file in {scripts}; do [ ! -f "$file" ] || . "$file"; done'
        shown = self.call("bash", "-c", activate + "; env -0", self.prefix)
        variables = dict(entry.split("=", 1) for entry in shown.split("\0") if entry)
        self.library_path = [folder for folder in variables.get("LD_LIBRARY_PATH", "").split(":") if folder]
        self.settings |= {name: variables[name] for name in variables if name.startswith(("TF_", "XLA_"))}

    def simulate(self, command: Sequence[str | Path]) -> subprocess.CompletedProcess[str]:
        simulator: list[str | Path] = [self.build / "bin/convguard-sim", *self.simulator_options, "--"]
        uses_toolkit = any(folder.startswith("/usr/local/cuda") for folder in self.library_path)
        return subprocess.run(
            [
                *WITHOUT_SYSTEM_CUDA,
                "" if uses_toolkit else "/usr/local/cuda",
                *self.beside,
                *simulator,
                *command,
            ],
            env=self.variables(),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=900,
            check=False,
        )
