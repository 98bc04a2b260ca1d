"""The options and the check that the programs share."""

from __future__ import annotations

import argparse
import hashlib
import sys
from typing import Any


def options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--repeat", type=int, default=1, help="convolve this many times")
    parser.add_argument(
        "--fill-card", action="store_true", help="first let the framework's cache take the card"
    )
    parser.add_argument("--benchmark", action="store_true", help="let PyTorch time the engines")
    parser.add_argument("--hold-mib", type=int, default=0, help="let TensorFlow hold a tensor of this size")
    return parser.parse_args()


def check(name: str, found: Any, expected: Any) -> None:
    """Compares two NumPy arrays, and prints a digest of the first one's bits."""
    error = float(abs(found - expected).max() / abs(expected).max())
    print(f"{name}: relative error {error:.1e}, bits {hashlib.sha256(found.tobytes()).hexdigest()[:12]}")
    if not error < 5e-3:  # cuDNN may use TF32
        sys.exit(f"the GPU's {name} is wrong")
