"""Convolves with PyTorch, and then lets onnxruntime fall back to the CPU if it cannot use the GPU."""

import onnxruntime  # type: ignore[import-not-found, import-untyped, unused-ignore]
import torch  # type: ignore[import-not-found, unused-ignore]
from use_onnxruntime import make_model

torch.nn.functional.conv2d(torch.ones(1, 8, 9, 9).cuda(), torch.ones(8, 8, 3, 3).cuda()).cpu()
onnxruntime.InferenceSession(make_model(), providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
