"""Plays PyTorch. It does as STEPS says, and reaches libraries by names that no binary shows."""

import ctypes
import os
import sys
import time
from typing import Any


class Anything:
    """Takes each call of the doctor's script, and does the work at the last."""

    cuda = None if os.environ.get("STEPS") == "cpu" else "10.0"

    def __getattr__(self, name: str) -> Any:
        return work if name == "cpu" else self

    def __call__(self, *arguments: object) -> "Anything":
        return self


def work() -> None:
    for step in os.environ.get("STEPS", "").split(";"):
        verb, _, what = step.partition(" ")
        if verb == "open":
            ctypes.CDLL(what)
        elif verb == "try":
            try:
                ctypes.CDLL(what)
            except OSError as error:
                print(error, file=sys.stderr)
        elif verb == "start" and ctypes.CDLL(what).cudnnCreate(ctypes.byref(ctypes.c_void_p())) != 0:
            raise RuntimeError("Failed to get convolution algorithm")
        elif verb == "take":
            for size in map(ctypes.c_size_t, (1 << 30, 1 << 24)):
                while ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), size) == 0:
                    pass
        elif verb == "raise":
            raise RuntimeError(what)
        elif verb == "hang":
            time.sleep(600)
        elif verb == "leave":
            os._exit(0)


def __getattr__(name: str) -> Anything:
    return Anything()
