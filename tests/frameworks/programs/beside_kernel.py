"""Runs the simulator beside a process that looks like a Jupyter kernel, and that holds memory on its card.

beside_kernel.py NOTEBOOK SIZE SIMULATOR ARGUMENT...
"""

import subprocess
import sys

notebook, size, simulator, *arguments = sys.argv[1:]
waits = [sys.executable, "-c", "import sys; sys.stdin.read()", "-m", "ipykernel_launcher"]
with subprocess.Popen(waits, env={"JPY_SESSION_NAME": notebook}, stdin=subprocess.PIPE) as kernel:
    status = subprocess.call([simulator, "--holder", f"{kernel.pid}:python:{size}", *arguments])
sys.exit(status)
