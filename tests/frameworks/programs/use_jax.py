"""Runs a JAX convolution on the GPU."""

import jax  # type: ignore[import-not-found, unused-ignore]
import numpy as np  # type: ignore[import-not-found, unused-ignore]


def main() -> None:
    gpu = jax.devices("gpu")[0]  # raises if there is none
    random = np.random.default_rng(0)
    x = jax.device_put(random.standard_normal((2, 8, 16, 16), dtype=np.float32), gpu)
    w = jax.device_put(random.standard_normal((16, 8, 3, 3), dtype=np.float32), gpu)
    y = jax.lax.conv(x, w, window_strides=(1, 1), padding="SAME")
    print(f"JAX {jax.__version__} ran on {gpu.device_kind}, with an output of {np.asarray(y).shape}")


if __name__ == "__main__":
    main()
