"""Real frameworks on the simulator, alone and under convguard-exec."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cases
from environments import PROGRAMS, SIMULATOR_STATUSES, Disagreement, Environment

Run = subprocess.CompletedProcess[str]


@dataclass
class Trial:
    env: Environment
    program: str

    def run(self, guard: Sequence[str] | None, *arguments: str, **variables: str) -> Run:
        """`guard` holds the options of convguard-exec, or is None to run alone."""
        launcher = [] if guard is None else [str(self.env.build / "bin/convguard-exec"), *guard, "--"]
        settings = [f"{name}={value}" for name, value in variables.items()]
        script = PROGRAMS / f"use_{self.program}.py"
        return self.env.simulate(["env", *settings, *launcher, self.env.python, script, *arguments])

    def fails_alone(self, *arguments: str) -> Run:
        alone = self.run(None, *arguments)
        require(alone.returncode not in (0, *SIMULATOR_STATUSES), "it should fail alone", alone)
        return alone

    def is_cured(self, line: str, *arguments: str, guard: Sequence[str] = ()) -> str:
        """`line` is a pattern for the one line that convguard should print before its closing one."""
        self.fails_alone(*arguments)
        guarded = self.run(guard, *arguments)
        require(guarded.returncode == 0, "it should finish under the guard", guarded)
        said = lines_of(guarded)
        require(len(said) == 2 and bool(re.search(line, said[0])), f"convguard should say: {line}", guarded)
        return "fails alone, and is cured"

    def is_explained(self, cause: str, words: str) -> str:
        alone, guarded = self.fails_alone(), self.run(())
        causes = re.findall(r"^convguard::.* \[([a-z-]+)\]$", guarded.stderr, re.MULTILINE)
        require(causes == [cause] and words in guarded.stderr, f"one report should name {cause}", guarded)
        require(guarded.returncode == alone.returncode, f"it should exit with {alone.returncode}", guarded)
        return f"fails alone, and is explained: {cause}"

    def engines(self) -> set[int]:
        """Those that the framework launches, from the log."""
        log = self.env.folder / "log.jsonl"
        logged = self.run((), CONVGUARD_LOG=str(log))
        require(logged.returncode == 0 and log.exists(), "it should run and leave a log", logged)
        replayed = self.env.call(self.env.build / "bin/convguard", "plan", "--gpu", "h100", "--replay", log)
        require("forward" in replayed, f"the log should replay: {replayed}", logged)
        return {
            row["plan"]["engine"] for row in map(json.loads, log.read_text().splitlines()) if "plan" in row
        }

    def remove(self, pattern: str) -> None:
        for file in self.env.prefix.glob(f"lib/*/site-packages/nvidia/cudnn/lib/{pattern}"):
            file.unlink()


def require(holds: bool, expectation: str, run: Run) -> None:
    if not holds:
        raise Disagreement(f"{expectation}, but it exits with {run.returncode}:\n{run.stderr[-3000:]}")


def lines_of(run: Run) -> list[str]:
    return re.findall(r"^convguard: .*", run.stderr, re.MULTILINE)


def require_untouched(guarded: Run) -> None:
    said = lines_of(guarded)
    as_expected = len(said) == 1 and bool(re.search(r"seen, 0 cured, 0 verified, 0 beyond", said[0]))
    require(guarded.returncode == 0 and as_expected, "it should finish with only a closing line", guarded)


def pytorch(env: Environment) -> None:
    env.with_uv(*cases.TORCH)


def tensorflow(env: Environment) -> None:
    env.with_uv(*cases.TENSORFLOW)


def jax(env: Environment) -> None:
    env.with_uv(*cases.JAX)


def onnxruntime(env: Environment) -> None:
    env.with_uv(*cases.ONNXRUNTIME_WITH_WHEELS)
    env.put_wheels_on_path()


def onnxruntime_on_the_system(env: Environment) -> None:
    env.with_uv(*cases.ONNXRUNTIME)
    env.put_system_on_path()


def ctranslate2(env: Environment) -> None:
    env.with_uv("ctranslate2==4.5.0", cases.OLD_CUDNN, cases.OLD_SETUPTOOLS)
    env.put_wheels_on_path()


@dataclass(frozen=True)
class GuardedCase:
    name: str
    cheap: bool
    check: Callable[[Environment], str]


GUARDED_CASES: list[GuardedCase] = []
Check = Callable[[Trial], str]
GRAPH_API = (pytorch, tensorflow, jax, onnxruntime_on_the_system)
WITH_WHEELS = (pytorch, tensorflow, jax, onnxruntime, ctranslate2)


def in_each(*frameworks: cases.SetUp) -> Callable[[Check], None]:
    def add_one(check: Check, set_up: cases.SetUp) -> None:
        program = set_up.__name__.split("_")[0]

        def set_up_and_check(env: Environment) -> str:
            set_up(env)
            return check(Trial(env, program))

        name = f"exec-{program}-{check.__name__}".replace("_", "-")
        GUARDED_CASES.append(GuardedCase(name, set_up is onnxruntime_on_the_system, set_up_and_check))

    def add(check: Check) -> None:
        for set_up in frameworks:
            add_one(check, set_up)

    return add


@in_each(*GRAPH_API, ctranslate2)
def healthy(trial: Trial) -> str:
    def observe(name: str, guard: Sequence[str] | None) -> tuple[Run, set[str]]:
        run = trial.run(guard, LD_DEBUG="files", LD_DEBUG_OUTPUT=str(trial.env.folder / name))
        text = "".join(file.read_text(errors="replace") for file in trial.env.folder.glob(f"{name}.*"))
        return run, {str(Path(path).resolve()) for path in re.findall("calling init: (.+)", text)}

    (alone, its_libraries), (guarded, libraries) = observe("alone", None), observe("guarded", ())
    require(alone.returncode == 0, "it should run alone", alone)
    require(
        guarded.returncode == 0 and guarded.stdout == alone.stdout, f"it should print {alone.stdout}", guarded
    )
    require_untouched(guarded)
    others = {Path(path).name for path in libraries ^ its_libraries}
    require(
        others == {"libconvguard_preload.so"}, f"it should load the same libraries, {others} too", guarded
    )
    return f"the same output, and the same {len(its_libraries)} libraries"


@in_each(*GRAPH_API, ctranslate2)
def another_process_holds_the_card(trial: Trial) -> str:
    # There is room for a CUDA context and a few tensors, but not for cuDNN.
    trial.env.simulator_options = ["--gpu", "gtx1660ti", "--holder", "2211:python3:5580MiB"]
    return trial.is_explained("memory-held-by-others", "python3")


@in_each(*WITH_WHEELS)
def cudnn_aborts(trial: Trial) -> str:
    trial.remove("libcudnn_graph.*")
    return trial.is_explained("cudnn-incomplete", "libcudnn_graph")


@in_each(pytorch, tensorflow, jax, onnxruntime)
def no_engine(trial: Trial) -> str:
    trial.env.simulator_options = ["--gpu", "t4"]  # newer cards get by with engines that compile at run time
    trial.remove("libcudnn_engines_precompiled.*")
    return trial.is_explained("cudnn-incomplete", "libcudnn_engines_precompiled")


# JAX and onnxruntime start cuDNN before they allocate.
@in_each(pytorch, tensorflow, ctranslate2)
def its_cache_holds_the_card(trial: Trial) -> str:
    trial.env.simulator_options = ["--gpu", "t4", "--free", "3GiB"]
    return trial.is_cured("unused memory was released|pool of .* is refused", "--fill-card")


@in_each(tensorflow)
def its_pool_is_as_large_as_alone(trial: Trial) -> str:
    trial.env.simulator_options = ["--gpu", "gtx1660ti", "--holder", "2211:python3:5011MiB"]
    alone, guarded = (trial.run(guard, "--hold-mib", "200", TF_CPP_MIN_LOG_LEVEL="0") for guard in (None, ()))
    sizes = [re.findall(r"with (\d+) MB memory", run.stderr) for run in (alone, guarded)]
    require(alone.returncode == 0 and len(sizes[0]) > 0, "it should run alone, and tell its pool", alone)
    require(sizes[0] == sizes[1], f"its pool should have {sizes[0][0]} MB", guarded)
    require_untouched(guarded)
    return f"{sizes[0][0]} MB, alone and guarded"


@in_each(pytorch, jax)
def its_autotuner_meets_a_failing_engine(trial: Trial) -> str:
    def engines(guard: Sequence[str] | None, *faults: str) -> tuple[Run, list[str]]:
        trial.env.simulator_options = ["--show-launches", *faults]
        run = trial.run(guard, "--benchmark")
        return run, re.findall(r"^convguard-sim: engine (\d+)", run.stderr, re.MULTILINE)

    _, healthy_launches = engines(None)
    first, chosen = healthy_launches[0], healthy_launches[-1]
    faults = [["--fail", "cudnnBackendExecute=CUDNN_STATUS_NOT_SUPPORTED@1"]]
    faults += [["--failing-engine", engine] for engine in dict.fromkeys((first, chosen))]
    for fault in faults:
        (alone, its_launches), (guarded, launches) = engines(None, *fault), engines((), *fault)
        require(alone.returncode == 0, f"it should survive {fault} alone", alone)
        require(
            launches[-1:] == its_launches[-1:], f"with {fault} it should end on {its_launches[-1]}", guarded
        )
        require_untouched(guarded)
    return f"ends on the engine that it picks alone, under {len(faults)} faults"


# The others take all of cuDNN's parts from the library path, so they cannot mix two.
@in_each(pytorch, jax)
def parts_are_mixed(trial: Trial) -> str:
    trial.env.put_system_on_path()
    trial.env.put_cudnn_on_path(cases.OLD_CUDNN)
    return trial.is_cured("loaded whole from .* export LD_LIBRARY_PATH=")


# The other three have a run path that leads to the wheel.
@in_each(onnxruntime, ctranslate2)
def cudnn_is_off_the_path(trial: Trial) -> str:
    trial.env.library_path = [folder for folder in trial.env.library_path if "/cudnn/" not in folder]
    return trial.is_cured("loaded whole from .* export LD_LIBRARY_PATH=")


@in_each(*GRAPH_API)
def a_launch_fails(trial: Trial) -> str:
    # After the framework has tuned, and no longer tries other engines.
    trial.env.simulator_options = ["--fail", "cudnnBackendExecute=CUDNN_STATUS_EXECUTION_FAILED@190"]
    return trial.is_cured("cudnnBackendExecute failed .* serves it", "--repeat", "200")


@in_each(ctranslate2)
def a_legacy_launch_fails(trial: Trial) -> str:
    trial.env.simulator_options = [
        "--fail",
        "cudnnConvolutionForward=CUDNN_STATUS_EXECUTION_FAILED@1",
    ]
    trial.env.install("--no-deps", "nvidia-cudnn-cu12==9.29.0.40")  # the simulator cannot plan with 9.1
    return trial.is_cured("cudnnConvolutionForward failed .* serves it")


@in_each(ctranslate2)
def a_legacy_query_fails(trial: Trial) -> str:
    trial.env.simulator_options = [
        "--fail",
        "cudnnGetConvolutionForwardWorkspaceSize=CUDNN_STATUS_NOT_SUPPORTED",
    ]
    trial.env.install("--no-deps", "nvidia-cudnn-cu12==9.29.0.40")  # the simulator cannot plan with 9.1
    trial.fails_alone()
    hinted, guarded = trial.run(()), trial.run(["--guard-queries"])
    require(
        hinted.returncode != 0 and "--guard-queries" in hinted.stderr, "a line should name the flag", hinted
    )
    require(guarded.returncode == 0, "it should finish with --guard-queries", guarded)
    return "fails alone and guarded, and is cured with the flag that a line names"


# TensorFlow's numbers are wrong on the simulator whatever the engine.
@in_each(pytorch, jax, onnxruntime_on_the_system)
def an_engine_is_wrong(trial: Trial) -> str:
    trial.env.settings["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"  # so that JAX launches just one
    trial.env.simulator_options = ["--wrong-engine", str(max(trial.engines()))]
    return trial.is_cured("gave a wrong result, so convguard serves it", guard=["--verify"])


def onnxruntime_beside_pytorch(env: Environment) -> None:
    env.with_uv(*cases.TORCH, "onnxruntime-gpu==1.18.0", "onnx", "numpy<2")


@in_each(onnxruntime_beside_pytorch)
def falls_back_to_the_cpu_while_pytorch_convolves(trial: Trial) -> str:
    env, script = trial.env, PROGRAMS / "use_two_frameworks.py"
    for tool in ("convguard-doctor", "convguard-exec"):
        said = env.simulate([env.build / "bin" / tool, "--", env.python, script])
        is_told = "onnxruntime-gpu 1.18.0 needs libcu" in said.stdout + said.stderr
        require(is_told and "All is well" not in said.stdout, f"{tool} should name the library", said)
    return "the doctor and the guard both tell of it"


def tensorflow_2_0(env: Environment) -> None:
    cases.tensorflow_2_0(env, "10.0")
    env.simulator_options += ["--handle", "400MiB"]


@in_each(tensorflow_2_0)
def its_pool_starves_cudnn_7(trial: Trial) -> str:
    trial.fails_alone()
    guarded = trial.run(())
    require(
        guarded.returncode == 0 and "is refused" in guarded.stderr, "it should get a smaller pool", guarded
    )
    return "fails alone, and is cured"


@in_each(tensorflow_2_0)
def another_kernel_starves_cudnn_7(trial: Trial) -> str:
    trial.env.start_kernel("first.ipynb", "5324MiB")
    return trial.is_explained("memory-held-by-others", "first.ipynb")


def explained_as_by_the_doctor(case: cases.Case) -> GuardedCase:
    def check(env: Environment) -> str:
        case.set_up(env)
        return Trial(env, case.program).is_explained(case.cause or "", "run       ")

    return GuardedCase(f"exec-{case.name}", case.cheap, check)


GUARDED_CASES += [
    explained_as_by_the_doctor(case)
    for case in cases.CASES
    if case.name.startswith(("founding-cud", "pytorch-2-7", "pytorch-with-an-old-nv", "ctranslate2-4-9"))
]


@in_each(onnxruntime_on_the_system)
def in_a_notebook(trial: Trial) -> str:
    """A real Jupyter kernel, through a failure, its report, the same cell again, and the doctor."""
    env = trial.env
    env.install("ipykernel")
    package = PROGRAMS.parents[2] / "tools/python"
    env.settings |= {
        "PYTHONPATH": f"{package}:{PROGRAMS}",
        "PATH": f"{env.build / 'bin'}:{os.environ['PATH']}",
        "JUPYTER_DATA_DIR": str(env.folder / "jupyter"),
        "IPYTHONDIR": str(env.folder / "ipython"),
    }
    env.call(env.python, "-m", "convguard", "kernel", "--name", "guarded")
    env.simulator_options = ["--gpu", "gtx1660ti"]
    env.start_kernel("other.ipynb", "5580MiB")
    cell = "import sys, use_onnxruntime; sys.argv[1:] = []; use_onnxruntime.main()"
    doctor = "import convguard; convguard.doctor()['findings'][0]['cause'].upper()"
    driven = env.simulate([env.python, PROGRAMS / "drive_kernel.py", "guarded", cell, "1 + 1", cell, doctor])
    require(driven.returncode == 0, "the kernel should run", driven)
    first, harmless, again, examined = json.loads(driven.stdout.splitlines()[-1])
    for output in (first, again, examined):
        as_expected = output.count("[memory-held-by-others]") == 1 and "kernel of other.ipynb" in output
        require(as_expected, f"the cell should show one report:\n{output}\n", driven)
    require(harmless == "2" and "'MEMORY-HELD-BY-OTHERS'" in examined, f"{harmless}\n{examined}\n", driven)
    return "the report shows in the cell each time, and the doctor names the other notebook"
