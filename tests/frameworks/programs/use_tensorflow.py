"""Runs a TensorFlow convolution on the GPU."""

import ctypes
import sys

import numpy as np  # type: ignore[import-not-found, unused-ignore]
import tensorflow as tf  # type: ignore[import-not-found, import-untyped, unused-ignore]
from common import options


def fill_card() -> None:
    """Gives TensorFlow's pool all that is free, as a memory fraction near 1 does."""
    driver, context, free = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_size_t()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
    limit = tf.config.LogicalDeviceConfiguration(memory_limit=(free.value >> 20) - 8)
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("GPU")[0], [limit])


def main() -> None:
    wanted = options(__doc__)
    if not tf.config.experimental.list_physical_devices("GPU"):
        sys.exit("TensorFlow sees no GPU")
    if wanted.fill_card:
        fill_card()
    tf.config.set_soft_device_placement(False)
    random = np.random.default_rng(0)
    with tf.device("/GPU:0"):
        held = tf.identity(np.zeros(wanted.hold_mib << 18, dtype=np.float32))
        x = tf.constant(random.standard_normal((2, 16, 16, 8), dtype=np.float32))
        w = tf.constant(random.standard_normal((3, 3, 8, 16), dtype=np.float32))
        for _ in range(wanted.repeat):
            y = tf.nn.conv2d(x, w, strides=1, padding="SAME")
    if "GPU" not in y.device or "GPU" not in held.device:
        sys.exit(f"the convolution ran on {y.device}")
    # The numbers are not compared: TensorFlow reorders the filter with a kernel that a simulator leaves out.
    print(f"TensorFlow {tf.__version__} ran on {y.device}, with an output of {y.numpy().shape}")


if __name__ == "__main__":
    main()
