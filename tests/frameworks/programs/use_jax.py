"""Runs a JAX convolution on the GPU, and compares it with NumPy."""

import sys

import jax  # type: ignore[import-not-found, unused-ignore]
import numpy as np  # type: ignore[import-not-found, unused-ignore]
from common import check, options


def main() -> None:
    gpu = jax.devices("gpu")[0]  # raises if there is none
    # With one channel every layout is the same, so XLA needs no kernel of its own to change it.
    random = np.random.default_rng(0)
    x = random.standard_normal((2, 1, 16, 16), dtype=np.float32)
    w = random.standard_normal((1, 1, 3, 3), dtype=np.float32)
    for _ in range(options(__doc__).repeat):
        y = jax.lax.conv(
            jax.device_put(x, gpu), jax.device_put(w, gpu), window_strides=(1, 1), padding="VALID"
        )
        y.block_until_ready()
    if y.devices() != {gpu}:
        sys.exit(f"the convolution ran on {y.devices()}")

    expected = (np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3)) * w).sum(axis=(4, 5))
    check("output", np.asarray(y), expected)
    print(f"JAX {jax.__version__} ran on {gpu.device_kind}")


if __name__ == "__main__":
    main()
