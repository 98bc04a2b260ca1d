"""A Jupyter kernel that runs under convguard-exec."""

import ctypes
import hashlib
import importlib
import json
import os
import re
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any, Optional, Sequence

from ._programs import program

# A server may run in another environment, so the kernel keeps what the doctor's commands set.
_KEPT_VARIABLES = ("LD_LIBRARY_PATH", "TF_FORCE_GPU_ALLOW_GROWTH", "XLA_PYTHON_CLIENT_PREALLOCATE")
_ABOUT_THE_GPU = re.compile("cud|libcu|libnv|dnn|gpu|convolution", re.IGNORECASE)


def _environment_name() -> str:
    prefix = Path(sys.prefix)
    return prefix.parent.name if prefix.name in (".venv", "venv") else prefix.name


def install(name: Optional[str], prefix: Optional[str], guard_options: Sequence[str]) -> str:
    """Installs the kernel for the user, or under `prefix`. Returns a sentence that says how to choose it."""
    try:
        importlib.import_module("ipykernel")
    except ImportError:
        raise FileNotFoundError(
            "this environment has no Jupyter kernel to guard; install ipykernel"
        ) from None
    if name is None:  # environments in different places may have one name
        place = hashlib.sha256(os.fsencode(sys.prefix)).hexdigest()[:6]
        name = "convguard-{}-{}".format(re.sub("[^a-z0-9._-]", "", _environment_name().lower()), place)
    title = f"Python ({_environment_name()}, guarded)"
    start = [sys.executable, "-m", "ipykernel_launcher", "--ext=convguard", "-f", "{connection_file}"]
    # Jupyter expands a dollar sign, with the server's own variables.
    variables = {
        each: os.environ[each].replace("$", "$$") for each in _KEPT_VARIABLES if os.environ.get(each)
    }
    if "LD_LIBRARY_PATH" in variables:
        variables["LD_LIBRARY_PATH"] += ":${LD_LIBRARY_PATH}"
    spec = {
        "argv": [program("convguard-exec"), "--quiet", *guard_options, "--", *start],
        "display_name": title,
        "language": "python",
        "env": variables,
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # Jupyter copies the folder with its mode
        (Path(folder) / "kernel.json").write_text(json.dumps(spec, indent=1), encoding="utf-8")
        manager = importlib.import_module("jupyter_client.kernelspec").KernelSpecManager()
        installed = manager.install_kernel_spec(folder, name, user=prefix is None, prefix=prefix)
    return f'Installed the kernel {name} in {installed}.\nIn Jupyter, choose "{title}".'


def load_ipython_extension(shell: Any) -> None:
    """Tells the guard where each cell begins and ends. Without convguard-exec it does nothing."""
    process = ctypes.CDLL(None) if sys.platform == "linux" else None
    if process is None or not hasattr(process, "guarded_kernel_begin_cell"):
        return

    def end_cell(result: Any) -> None:
        error = result.error_in_exec if result is not None else None
        text = "".join(traceback.format_exception_only(type(error), error)) if error is not None else ""
        process.guarded_kernel_end_cell(text.encode(errors="replace") if _ABOUT_THE_GPU.search(text) else b"")

    shell.events.register("pre_run_cell", lambda _cell: process.guarded_kernel_begin_cell())
    shell.events.register("post_run_cell", end_cell)
