"""Runs a CuPy convolution and a product on the GPU. They are its own kernels, so no numbers are checked."""

import cupy  # type: ignore[import-not-found, unused-ignore]
from cupyx.scipy import signal  # type: ignore[import-not-found, unused-ignore]

y = signal.convolve2d(cupy.ones((32, 32), dtype="f"), cupy.ones((3, 3), dtype="f"))
print(f"CuPy {cupy.__version__} ran on the GPU, with an output of {y.dot(y).get().shape}")
