"""pytorch.py DEVICE default|benchmark: times PyTorch. It reads and answers problems as convguard-kit does."""

from __future__ import annotations

import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable

from steps import READY, UNAVAILABLE

try:
    torch = importlib.import_module("torch")  # by name, so that the static checks do not need it installed
except (ImportError, OSError) as fault:
    print(f"PyTorch does not load: {fault}", file=sys.stderr)
    sys.exit(UNAVAILABLE)

ROUNDS = 5
ROUND_US = 2000


def launcher(problem: str, device: str) -> Callable[[], object]:
    way, type_name, layout, *numbers = problem.split()
    n, c, h, w, k, r, s, pad_h, pad_w, stride_h, stride_w, groups = map(int, numbers)
    if device == "cpu":  # a rehearsal, where a whole batch in f16 can take so long as to pass for a hang
        n = 1
    dtype = torch.float16 if type_name == "f16" else torch.float32
    order = torch.channels_last if layout == "nhwc" else torch.contiguous_format

    def random(*shape: int) -> object:
        return torch.empty(shape, dtype=dtype, device=device, memory_format=order).uniform_(-1, 1)

    x, filters = random(n, c, h, w), random(k, c // groups, r, s)
    # Strides, paddings, dilations, whether it is transposed, output paddings and groups.
    window = ([stride_h, stride_w], [pad_h, pad_w], [1, 1], False, [0, 0], groups)
    if way == "forward":
        forward = torch.convolution
        return lambda: forward(x, filters, None, *window)
    dy = random(n, k, (h + 2 * pad_h - r) // stride_h + 1, (w + 2 * pad_w - s) // stride_w + 1)
    wanted = [way == "backward-data", way == "backward-filter", False]
    backward = torch.ops.aten.convolution_backward.default
    return lambda: backward(dy, x, filters, None, *window, wanted)


def time_launches(launch: Callable[[], object], count: int, device: str) -> float:
    if device == "cpu":
        began = time.perf_counter()
        for _ in range(count):
            launch()
        return 1e6 * (time.perf_counter() - began) / count
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    for _ in range(count):
        launch()
    stop.record()
    stop.synchronize()
    return 1e3 * float(start.elapsed_time(stop)) / count


def median_us(launch: Callable[[], object], device: str) -> float:
    """As `race` in race.hpp."""
    first = time_launches(launch, 1, device)  # PyTorch searches here
    if device == "cpu":
        return first
    count = int(min(max(ROUND_US / max(time_launches(launch, 1, device), 1), 1), 100))
    return statistics.median(time_launches(launch, count, device) for _ in range(ROUNDS))


def main(device: str, mode: str) -> int:
    torch.backends.cudnn.benchmark = mode == "benchmark"
    release = f"{torch.__version__} on the CPU"
    if device == "cuda":
        if not torch.cuda.is_available():
            print(f"PyTorch {torch.__version__} cannot use the GPU", file=sys.stderr)
            return UNAVAILABLE
        release = f"{torch.__version__} with cuDNN {torch.backends.cudnn.version()}"
    # The first convolution starts CUDA and loads cuDNN, which is no problem's fault.
    time_launches(launcher("forward f32 nchw 1 8 8 8 8 3 3 1 1 1 1 1", device), 1, device)
    print(READY, flush=True)
    for problem in map(str.strip, sys.stdin):
        try:
            answer = {"pytorch_us": median_us(launcher(problem, device), device), "release": release}
        except RuntimeError as failure:
            answer = {"failure": str(failure).partition("\n")[0]}
        print(json.dumps({"problem": problem, **answer}), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2]))
