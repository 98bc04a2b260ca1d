"""Runs a PaddlePaddle convolution and a product on the GPU, and compares the former with the CPU."""

import numpy as np  # type: ignore[import-not-found, unused-ignore]
import paddle  # type: ignore[import-not-found, unused-ignore]
from common import check


def convolve(device: str) -> paddle.Tensor:
    paddle.set_device(device)
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, dtype=np.float32) for shape in ((2, 8, 16, 16), (4, 8, 3, 3)))
    return paddle.nn.functional.conv2d(paddle.to_tensor(x), paddle.to_tensor(w))


y = convolve("gpu")
paddle.matmul(y, y).numpy()
check("output", y.numpy(), convolve("cpu").numpy())
