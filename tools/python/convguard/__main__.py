"""`python -m convguard`: the doctor, the guard, a guarded Jupyter kernel, and paths for build scripts."""

import argparse
import os
import signal
import subprocess
import sys
from typing import List

from . import cmake_dir, include_dir, version
from ._kernel import install
from ._programs import program


def become(name: str, arguments: List[str]) -> None:
    command = [program(name), *arguments]
    if os.name == "nt":  # where exec would return to the shell at once
        sys.exit(subprocess.call(command))
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and a program would inherit that
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(command[0], command)


def run_doctor(arguments: List[str]) -> None:
    """It checks this Python's environment, unless the arguments name another or give a command."""
    has_choice = any(each.partition("=")[0] in ("--env", "--no-env", "--") for each in arguments)
    become("convguard-doctor", arguments if has_choice else ["--env", sys.executable, *arguments])


def install_kernel(arguments: List[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m convguard kernel",
        description="Installs a Jupyter kernel that runs this environment's Python under convguard-exec.",
    )
    parser.add_argument("--name", help="the kernel's name, in place of one made from the environment's")
    parser.add_argument("--prefix", help="install it under this folder, and not for the user")
    for flag in ("--verify", "--guard-queries"):
        parser.add_argument(
            flag, dest="guard", action="append_const", const=flag, help="as for convguard-exec"
        )
    options = parser.parse_args(arguments)
    print(install(options.name, options.prefix, options.guard or []))


def print_path(arguments: List[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m convguard",
        usage="%(prog)s doctor|exec|kernel [ARGUMENT]...\n"
        "       %(prog)s --cmake-dir|--include-dir|--version",
        description="doctor checks this environment, exec runs a program guarded, and kernel installs a "
        "guarded Jupyter kernel. Each has its own --help.",
    )
    choice = parser.add_mutually_exclusive_group()
    for flag, answer, meaning in (
        ("--cmake-dir", cmake_dir, "the folder to give CMake as convguard_DIR"),
        ("--include-dir", include_dir, "the folder to give a compiler with -I"),
        ("--version", version, "the version of the headers"),
    ):
        choice.add_argument(flag, dest="answer", action="store_const", const=answer, help=meaning)
    options = parser.parse_args(arguments)
    if options.answer is None:  # argparse's own check would hide a misspelt option
        parser.error("give a command, or one of --cmake-dir, --include-dir and --version")
    print(options.answer())


def main() -> None:
    command, arguments = sys.argv[1:2], sys.argv[2:]
    try:
        if command == ["doctor"]:
            run_doctor(arguments)
        elif command == ["exec"]:
            become("convguard-exec", arguments)
        elif command == ["kernel"]:
            install_kernel(arguments)
        else:
            print_path(sys.argv[1:])
    except (OSError, ValueError) as error:
        sys.exit(f"convguard: {error}")


if __name__ == "__main__":
    main()
