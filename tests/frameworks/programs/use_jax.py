"""Runs a JAX convolution on the GPU, and compares it with NumPy."""

import sys

import jax  # type: ignore[import-not-found, unused-ignore]
import numpy as np  # type: ignore[import-not-found, unused-ignore]


def main() -> None:
    gpu = jax.devices("gpu")[0]  # raises if there is none
    # With one channel every layout is the same, so XLA needs no kernel of its own to change it.
    random = np.random.default_rng(0)
    x = random.standard_normal((2, 1, 16, 16), dtype=np.float32)
    w = random.standard_normal((1, 1, 3, 3), dtype=np.float32)
    y = jax.lax.conv(jax.device_put(x, gpu), jax.device_put(w, gpu), window_strides=(1, 1), padding="VALID")
    if y.devices() != {gpu}:
        sys.exit(f"the convolution ran on {y.devices()}")

    expected = (np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3)) * w).sum(axis=(4, 5))
    error = float(abs(np.asarray(y) - expected).max() / abs(expected).max())
    print(f"output: relative error {error:.1e}")
    if not error < 5e-3:  # cuDNN may use TF32
        sys.exit("the GPU's output is wrong")
    print(f"JAX {jax.__version__} ran on {gpu.device_kind}")


if __name__ == "__main__":
    main()
