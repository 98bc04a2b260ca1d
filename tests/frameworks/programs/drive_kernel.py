"""Starts the named Jupyter kernel, runs each further argument as a cell, and prints the output as JSON."""

import json
import sys
from typing import Any

from jupyter_client.manager import start_new_kernel  # type: ignore[import-not-found, unused-ignore]

name, *cells = sys.argv[1:]
manager, client = start_new_kernel(kernel_name=name)
outputs: list[str] = []


def collect(message: dict[str, Any]) -> None:
    content = message["content"]
    outputs[-1] += (
        content.get("text", "") + content.get("evalue", "") + content.get("data", {}).get("text/plain", "")
    )


for cell in cells:
    outputs.append("")
    client.execute_interactive(cell, output_hook=collect, timeout=120)
manager.shutdown_kernel(now=True)
print(json.dumps(outputs))
