"""resnet.py DEVICE: times a training step of ResNet-50 in PyTorch, and gives a digest of its bits."""

from __future__ import annotations

import hashlib
import json
import sys
from typing import Any

from pytorch import time_launches, torch
from steps import UNAVAILABLE

nn = torch.nn
STAGES = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))  # width, blocks and stride


def layer(inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


def bottleneck(inputs: int, width: int, stride: int) -> Any:
    main = nn.Sequential(
        layer(inputs, width, 1),
        nn.ReLU(),
        layer(width, width, 3, stride),
        nn.ReLU(),
        layer(width, 4 * width, 1),
    )
    return nn.ModuleList(
        [main, nn.Identity() if inputs == 4 * width else layer(inputs, 4 * width, 1, stride)]
    )


def main(device: str) -> int:
    if device == "cuda" and not torch.cuda.is_available():
        return UNAVAILABLE
    torch.backends.cudnn.deterministic = True
    torch.manual_seed(0)
    stem, blocks, channels = nn.Sequential(layer(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)), [], 64
    for width, count, stride in STAGES:
        for index in range(count):
            blocks.append(bottleneck(channels, width, stride if index == 0 else 1))
            channels = 4 * width
    head = nn.Linear(channels, 1000)
    network = nn.ModuleList([stem, *blocks, head]).to(device, memory_format=torch.channels_last)
    shape = (32, 3, 224, 224) if device == "cuda" else (2, 3, 32, 32)
    images = torch.randn(shape).to(device, memory_format=torch.channels_last)

    def step() -> Any:
        network.zero_grad()
        with torch.autocast("cuda", enabled=device == "cuda"):
            x = stem(images)
            for branch, shortcut in blocks:
                x = (branch(x) + shortcut(x)).relu()
            scores = head(x.mean((2, 3))).float()
        scores.square().mean().backward()
        return scores.detach()

    digest = hashlib.sha256()
    for tensor in (step(), *(weights.grad for weights in network.parameters())):
        digest.update(repr(tensor.flatten()[:4096].tolist()).encode())
    rounds, steps = (10, 10) if device == "cuda" else (1, 1)
    step_us = min(time_launches(step, steps, device) for _ in range(rounds))
    print(json.dumps({"bits": digest.hexdigest(), "step_us": step_us}))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
