"""The environments in which the doctor's verdict is compared with what a real framework does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from environments import Environment

TORCH = ("torch==2.16.0", "numpy")
TENSORFLOW = ("tensorflow[and-cuda]==2.22.1", "nvidia-cudnn-cu12==9.29.0.40")
JAX = ("jax[cuda13]==0.10.2", "nvidia-cudnn-cu13==9.29.0.40")
ONNXRUNTIME = ("onnxruntime-gpu==1.32.0", "onnx")
ONNXRUNTIME_WITH_WHEELS = ("onnxruntime-gpu[cuda,cudnn]==1.32.0", "nvidia-cudnn-cu13==9.29.0.40", "onnx")
OLD_CUDNN = "nvidia-cudnn-cu12==9.1.0.70"
OLD_SETUPTOOLS = "setuptools<80"  # CTranslate2 before 4.6 imports pkg_resources

SetUp = Callable[[Environment], None]


@dataclass(frozen=True)
class Case:
    name: str
    program: str
    cause: str | None  # what the doctor should find first; None where the framework should run
    cheap: bool  # little has to be downloaded
    set_up: SetUp


CASES: list[Case] = []


def case(program: str, cause: str | None = None, cheap: bool = False) -> Callable[[SetUp], None]:
    return lambda set_up: CASES.append(Case(set_up.__name__.replace("_", "-"), program, cause, cheap, set_up))


@case("pytorch")
def pytorch_healthy(env: Environment) -> None:
    env.with_uv(*TORCH)


@case("pytorch", "cudnn-mixed")
def pytorch_with_another_cudnn_on_the_path(env: Environment) -> None:
    env.with_uv(*TORCH)
    env.put_system_on_path()
    env.put_cudnn_on_path(OLD_CUDNN)


@case("pytorch", "cudnn-not-found")
def pytorch_after_removing_the_other_cudnn_wheel(env: Environment) -> None:
    env.with_uv(*TORCH)
    env.install("--no-deps", "nvidia-cudnn-cu12==9.29.0.40")
    env.uninstall("nvidia-cudnn-cu12")


@case("pytorch", "gpu-unsupported")
def pytorch_on_a_gtx_1080(env: Environment) -> None:
    env.with_uv(*TORCH)
    env.simulator_options = ["--gpu", "gtx1080"]
    env.cudnn_for_simulator = "nvidia-cudnn-cu12==9.10.2.21"


@case("pytorch", "driver-too-old")
def pytorch_with_a_driver_for_cuda_12(env: Environment) -> None:
    env.with_uv(*TORCH)
    env.simulator_options = ["--driver", "12.8"]


@case("tensorflow")
def tensorflow_healthy(env: Environment) -> None:
    env.with_uv(*TENSORFLOW)


@case("tensorflow", "dependency-missing")
def tensorflow_without_cusolver(env: Environment) -> None:
    env.with_uv(*TENSORFLOW)
    env.uninstall("nvidia-cusolver-cu12")


@case("tensorflow")
def tensorflow_with_a_whole_cudnn_on_the_path(env: Environment) -> None:
    env.with_uv(*TENSORFLOW)
    env.put_system_on_path()


@case("tensorflow", "cudnn-version-mismatch")
def tensorflow_with_an_old_cudnn_on_the_path(env: Environment) -> None:
    env.with_uv(*TENSORFLOW)
    env.put_cudnn_on_path(OLD_CUDNN)


@case("tensorflow", "gpu-unsupported")
def tensorflow_on_a_gtx_1080(env: Environment) -> None:
    env.with_uv(*TENSORFLOW)
    env.simulator_options = ["--gpu", "gtx1080"]


@case("tensorflow")
def conda_tensorflow_healthy(env: Environment) -> None:
    env.with_conda("tensorflow-gpu=2.6.2")
    env.simulator_options = ["--gpu", "gtx1660ti"]


@case("tensorflow", "cudnn-not-found")
def conda_tensorflow_without_cudnn_8(env: Environment) -> None:
    env.with_conda("tensorflow-gpu=2.6.2")
    env.uninstall("cudnn")
    env.put_system_on_path()
    env.simulator_options = ["--gpu", "gtx1660ti"]


@case("jax")
def jax_healthy(env: Environment) -> None:
    env.with_uv(*JAX)


@case("jax", "cudnn-version-mismatch")
def jax_with_an_old_cudnn(env: Environment) -> None:
    env.with_uv(*JAX)
    env.install(OLD_CUDNN)


@case("jax", "driver-too-old")
def jax_with_a_driver_for_cuda_12(env: Environment) -> None:
    env.with_uv(*JAX)
    env.simulator_options = ["--driver", "12.8"]


@case("onnxruntime", cheap=True)
def onnxruntime_healthy(env: Environment) -> None:
    env.with_uv(*ONNXRUNTIME)
    env.put_system_on_path()


@case("onnxruntime", "cudnn-not-found")
def onnxruntime_with_wheels_off_the_path(env: Environment) -> None:
    env.with_uv(*ONNXRUNTIME_WITH_WHEELS)


@case("onnxruntime")
def onnxruntime_with_wheels_and_a_whole_cudnn_on_the_path(env: Environment) -> None:
    env.with_uv(*ONNXRUNTIME_WITH_WHEELS)
    env.put_system_on_path()


@case("onnxruntime", "dependency-missing", cheap=True)
def onnxruntime_overwritten_by_its_cpu_build(env: Environment) -> None:
    env.with_uv(*ONNXRUNTIME)
    env.install("onnxruntime==1.32.0")
    env.put_system_on_path()


@case("onnxruntime", "driver-too-old")
def onnxruntime_with_a_driver_for_cuda_12(env: Environment) -> None:
    env.with_uv(*ONNXRUNTIME_WITH_WHEELS)
    env.put_wheels_on_path()
    env.simulator_options = ["--driver", "12.8"]


@case("ctranslate2")
def ctranslate2_healthy(env: Environment) -> None:
    env.with_uv("ctranslate2==4.5.0", OLD_CUDNN, OLD_SETUPTOOLS)
    env.put_wheels_on_path()


@case("ctranslate2", "cudnn-incomplete")
def ctranslate2_4_5_with_the_cudnn_wheel(env: Environment) -> None:
    env.with_uv("ctranslate2==4.5.0", OLD_CUDNN, OLD_SETUPTOOLS)


@case("ctranslate2", "cudnn-incomplete")
def ctranslate2_4_4(env: Environment) -> None:
    env.with_uv("ctranslate2==4.4.0", OLD_SETUPTOOLS)


@case("ctranslate2", "dependency-missing", cheap=True)
def ctranslate2_4_9_without_cublas(env: Environment) -> None:
    env.with_pip("ctranslate2==4.9.4")
