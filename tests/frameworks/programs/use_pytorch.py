"""Runs a PyTorch convolution on the GPU, forward and backward, and compares it with the CPU."""

from __future__ import annotations

import sys

import torch  # type: ignore[import-not-found, unused-ignore]


def convolve(device: str) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(8, 16, 3, padding=1, bias=False).to(device)
    x = torch.randn(2, 8, 16, 16).to(device).requires_grad_()
    y = layer(x)
    y.backward(torch.randn(y.shape).to(device))
    return {"output": y.detach(), "data gradient": x.grad, "filter gradient": layer.weight.grad}


def main() -> None:
    if not torch.backends.cudnn.is_available():
        sys.exit("this PyTorch was built without cuDNN")
    on_gpu = convolve("cuda")
    for name, expected in convolve("cpu").items():
        error = float((on_gpu[name].cpu() - expected).abs().max() / expected.abs().max())
        print(f"{name}: relative error {error:.1e}")
        if not error < 5e-3:  # cuDNN may use TF32
            sys.exit(f"the GPU's {name} is wrong")
    print(f"PyTorch {torch.__version__} ran on {torch.cuda.get_device_name()}")


if __name__ == "__main__":
    main()
