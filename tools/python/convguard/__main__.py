"""`python -m convguard`, for build scripts."""

import argparse

from . import cmake_dir, include_dir, version


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m convguard",
        description="Prints where convguard's headers and CMake package are.",
        epilog="To check a cuDNN installation, run convguard-doctor.",
    )
    choice = parser.add_mutually_exclusive_group()
    for flag, answer, meaning in (
        ("--cmake-dir", cmake_dir, "the folder to give CMake as convguard_DIR"),
        ("--include-dir", include_dir, "the folder to give a compiler with -I"),
        ("--version", version, "the version of the headers"),
    ):
        choice.add_argument(flag, dest="answer", action="store_const", const=answer, help=meaning)
    arguments = parser.parse_args()
    if arguments.answer is None:  # argparse's own check would hide a misspelt option
        parser.error("give one of --cmake-dir, --include-dir and --version")
    print(arguments.answer())


if __name__ == "__main__":
    main()
