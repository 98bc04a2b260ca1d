"""The convolutions that the kit checks and times, each as a line of text."""

from __future__ import annotations

import csv
import functools
import itertools
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

DIRECTIONS = ("forward", "backward-data", "backward-filter")
FORMS = ("f32 nchw", "f16 nchw", "f16 nhwc")


class Layer(NamedTuple):
    n: int
    c: int
    h: int
    w: int
    k: int
    r: int
    s: int
    pad_h: int
    pad_w: int
    stride_h: int
    stride_w: int
    groups: int = 1


def square(n: int, c: int, side: int, k: int, size: int, stride: int = 1, groups: int = 1) -> Layer:
    return Layer(n, c, side, side, k, size, size, size // 2, size // 2, stride, stride, groups)


def resnet50(batch: int) -> Iterator[Layer]:
    """Its 53 convolutions at 224x224 (He et al., 2015), with each stage's stride on the 3x3 filter (v1.5)."""
    layer = functools.partial(square, batch)
    yield layer(3, 224, 64, 7, 2)
    channels, side = 64, 56
    for width, blocks, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        yield layer(channels, side, 4 * width, 1, first_stride)  # the shortcut's projection
        for stride in (first_stride, *[1] * (blocks - 1)):
            yield layer(channels, side, width, 1)
            yield layer(width, side, width, 3, stride)
            channels, side = 4 * width, side // stride
            yield layer(width, side, channels, 1)


def mobilenet_v2(batch: int) -> Iterator[Layer]:
    """Its 52 convolutions at 224x224 and width 1 (Sandler et al., 2018, table 2)."""
    layer = functools.partial(square, batch)
    yield layer(3, 224, 32, 3, 2)
    channels, side = 32, 112
    stages = (
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    )
    for expansion, width, blocks, first_stride in stages:
        for stride in (first_stride, *[1] * (blocks - 1)):
            hidden = expansion * channels
            if expansion > 1:
                yield layer(channels, side, hidden, 1)
            yield layer(hidden, side, hidden, 3, stride, groups=hidden)
            channels, side = width, side // stride
            yield layer(hidden, side, channels, 1)
    yield layer(channels, side, 1280, 1)


def deepbench(file: Path) -> Iterator[Layer]:
    """The training set. Raises ValueError for a file in another form."""
    columns = Layer._fields[:-1]
    with file.open(newline="", encoding="utf-8-sig") as text:
        rows = csv.DictReader(text)
        try:
            yield from (
                Layer(*(int(row[name]) for name in columns)) for row in rows if row["set"] == "training"
            )
        except (KeyError, TypeError, ValueError) as fault:
            wanted = f"the columns set, {', '.join(columns)}, with whole numbers"
            raise ValueError(f"{file}, line {rows.line_num}: it needs {wanted}") from fault


def expand(layers: Iterable[Layer], every_form: bool = True) -> list[str]:
    """Each distinct layer in every direction, and in every form or else in one form after another.

    They are shuffled, so that any first part is a fair sample.
    """
    lines = [
        " ".join((way, form, *map(str, layer)))
        for i, layer in enumerate(sorted(set(layers)))
        for j, way in enumerate(DIRECTIONS)
        for form in (FORMS if every_form else [FORMS[(i + j) % len(FORMS)]])
    ]
    random.Random(1).shuffle(lines)
    return lines


def interleave(suites: dict[str, list[str]]) -> list[str]:
    """One from each suite in turn."""
    turns = itertools.chain.from_iterable(itertools.zip_longest(*suites.values()))
    return list(dict.fromkeys(line for line in turns if line))
