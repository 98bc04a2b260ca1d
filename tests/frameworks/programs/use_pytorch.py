"""Runs a PyTorch convolution on the GPU, forward and backward, and compares it with the CPU."""

from __future__ import annotations

import contextlib
import sys

import torch  # type: ignore[import-not-found, unused-ignore]
from common import check, options


def convolve(device: str) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(8, 16, 3, padding=1, bias=False).to(device)
    x = torch.randn(2, 8, 16, 16).to(device).requires_grad_()
    y = layer(x)
    y.backward(torch.randn(y.shape).to(device))
    return {"output": y.detach(), "data gradient": x.grad, "filter gradient": layer.weight.grad}


def fill_card() -> None:
    """Leaves all of the card in the allocator's cache, as a first phase of training may."""
    held = [torch.empty(1, device="cuda")]  # so that small tensors will find room in the cache
    for size in (1 << 30, 1 << 25, 1 << 20):
        with contextlib.suppress(torch.OutOfMemoryError):
            while True:
                held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))


def main() -> None:
    wanted = options(__doc__)
    if not torch.backends.cudnn.is_available():
        sys.exit("this PyTorch was built without cuDNN")
    torch.backends.cudnn.benchmark = wanted.benchmark
    if wanted.fill_card:
        fill_card()
    for _ in range(wanted.repeat):
        on_gpu = convolve("cuda")
    for name, expected in convolve("cpu").items():
        check(name, on_gpu[name].cpu().numpy(), expected.numpy())
    print(f"PyTorch {torch.__version__} ran on {torch.cuda.get_device_name()}")


if __name__ == "__main__":
    main()
