"""Runs an ONNX convolution on the GPU, and compares it with the CPU."""

from __future__ import annotations

import sys

import numpy as np  # type: ignore[import-not-found, unused-ignore]
import onnxruntime  # type: ignore[import-not-found, import-untyped, unused-ignore]
from common import check, options
from onnx import TensorProto, helper, numpy_helper  # type: ignore[import-not-found, unused-ignore]

SHAPE = (2, 8, 16, 16)


def make_model() -> bytes:
    random = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(random.standard_normal(shape, dtype=np.float32), name)
        for name, shape in (("w", (8, 8, 3, 3)), ("b", (8,)))
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE) for name in "xy")
    node = helper.make_node("Conv", ["x", "w", "b"], ["y"], pads=[1, 1, 1, 1])
    graph = helper.make_graph([node], "convolution", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def main() -> None:
    model = make_model()
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    gpu = onnxruntime.InferenceSession(
        model, settings, providers=["CUDAExecutionProvider"], enable_fallback=0
    )
    if "CUDAExecutionProvider" not in gpu.get_providers():
        sys.exit("onnxruntime fell back to the CPU")
    cpu = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])

    inputs = {"x": np.random.default_rng(1).standard_normal(SHAPE, dtype=np.float32)}
    for _ in range(options(__doc__).repeat):
        (found,) = gpu.run(None, inputs)
    check("output", found, cpu.run(None, inputs)[0])
    print(f"onnxruntime {onnxruntime.__version__} ran on the GPU")


if __name__ == "__main__":
    main()
