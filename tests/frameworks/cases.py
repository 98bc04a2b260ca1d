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
# The simulator cannot plan through the graph API of a cuDNN before 9.8.
LEGACY_API = {"TF_CUDNN_USE_FRONTEND": "0", "TORCH_CUDNN_V8_API_DISABLED": "1"}
FULL_CARD = ["--gpu", "gtx1660ti", "--holder", "2211:python3:5580MiB"]

SetUp = Callable[[Environment], None]


@dataclass(frozen=True)
class Case:
    name: str
    program: str
    cause: str | None  # what the doctor should find first; None where the framework should run
    cheap: bool  # little has to be downloaded
    set_up: SetUp
    runs: bool  # the framework gets through, though the doctor finds a fault
    remedy: str | None  # words that it should say, where no command can cure the fault


CASES: list[Case] = []


def case(
    program: str, cause: str | None = None, cheap: bool = False, runs: bool = False, remedy: str | None = None
) -> Callable[[SetUp], None]:
    def add(set_up: SetUp) -> None:
        CASES.append(Case(set_up.__name__.replace("_", "-"), program, cause, cheap, set_up, runs, remedy))

    return add


def tensorflow_2_0(env: Environment, cuda: str) -> None:
    env.with_conda("python=3.7", "pip", f"cudatoolkit={cuda}", "cudnn=7.6.5")
    env.install_with_pip("tensorflow-gpu==2.0.0", "protobuf<3.21")
    env.simulator_options = ["--gpu", "gtx1660ti"]


def conda_pytorch(env: Environment) -> None:
    env.with_conda("pytorch=2.5.1=cuda126*", "numpy")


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
    env.settings |= LEGACY_API
    env.with_conda("tensorflow-gpu=2.6.2")
    env.simulator_options = ["--gpu", "gtx1660ti"]


@case("tensorflow", "cudnn-not-found")
def conda_tensorflow_without_cudnn_8(env: Environment) -> None:
    env.settings |= LEGACY_API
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


@case("tensorflow", "dependency-missing")
def founding_cuda_10_2_for_a_tensorflow_that_needs_10_0(env: Environment) -> None:
    tensorflow_2_0(env, "10.2.89")


@case("tensorflow", "memory-held-by-self")
def founding_pool_takes_the_card(env: Environment) -> None:
    tensorflow_2_0(env, "10.0")
    env.simulator_options += ["--handle", "400MiB"]  # cuDNN 7 loads all its kernels as it starts


@case("tensorflow", "memory-held-by-others", remedy="the Jupyter kernel of lessons/first.ipynb")
def founding_second_kernel_holds_the_card(env: Environment) -> None:
    tensorflow_2_0(env, "10.0")
    env.start_kernel("lessons/first.ipynb", "5324MiB")
    env.simulator_options += ["--handle", "400MiB"]


@case("tensorflow", "cudnn-version-mismatch")
def founding_cudnn_older_than_compiled_with(env: Environment) -> None:
    """conda-forge has no cuDNN 7 but the last."""
    env.with_conda("python=3.10", "pip", "cudatoolkit=11.2")
    env.call(
        *env.installer, "install", "-y", "--no-deps", "-p", env.prefix, "-c", "conda-forge", "cudnn=8.0.5"
    )
    env.install_with_pip("tensorflow==2.10.1", "numpy<2")
    env.library_path = [str(env.prefix / "lib")]
    env.settings |= LEGACY_API
    env.simulator_options = ["--gpu", "gtx1660ti"]


@case("tensorflow", "cudnn-not-found")
def tensorflow_2_0_without_cudnn(env: Environment) -> None:
    tensorflow_2_0(env, "10.0")
    env.uninstall("cudnn")


@case("tensorflow", "cudnn-not-found")
def tensorflow_2_10_without_libraries(env: Environment) -> None:
    env.with_conda("python=3.10", "pip")
    env.install_with_pip("tensorflow==2.10.1", "numpy<2")
    env.settings |= LEGACY_API
    env.simulator_options = ["--gpu", "gtx1660ti"]


@case("pytorch")
def conda_pytorch_healthy(env: Environment) -> None:
    conda_pytorch(env)


@case("pytorch", "memory-held-by-others", remedy="stop pid 2211")
def conda_pytorch_on_a_full_card(env: Environment) -> None:
    conda_pytorch(env)
    env.simulator_options = FULL_CARD


@case("pytorch", "cudnn-incomplete")
def conda_pytorch_without_a_part_of_cudnn(env: Environment) -> None:
    conda_pytorch(env)
    for file in env.prefix.glob("lib/libcudnn_graph.*"):
        file.unlink()


@case("pytorch", "framework-unfit")
def pytorch_2_7_on_an_rtx_5090(env: Environment) -> None:
    env.with_uv("torch==2.7.1", "numpy")
    env.simulator_options = ["--gpu", "rtx5090"]


@case("pytorch", "framework-unfit", runs=True)
def pytorch_2_9_1_avoids_its_own_cudnn(env: Environment) -> None:
    env.with_uv("torch==2.9.1", "numpy")


@case("pytorch", "dependency-missing")
def pytorch_with_an_old_nvjitlink_on_the_path(env: Environment) -> None:
    env.with_uv("torch==2.5.1", "numpy")
    env.install("--no-deps", "--target", str(env.folder / "elsewhere"), "nvidia-nvjitlink-cu12==12.1.105")
    env.library_path = [str(env.folder / "elsewhere/nvidia/nvjitlink/lib")]
    env.settings |= LEGACY_API


@case("pytorch", "dependency-missing", runs=True)
def pytorch_without_nvrtc_builtins(env: Environment) -> None:
    env.with_uv(*TORCH)
    for file in env.prefix.glob("lib/*/site-packages/nvidia/*/lib/libnvrtc-builtins.*"):
        file.unlink()


@case("pytorch", "driver-too-old", remedy="JetPack")
def pytorch_on_a_jetson(env: Environment) -> None:
    env.with_uv(*TORCH)
    env.simulator_options = ["--gpu", "agx-orin", "--driver", "12.6"]


@case("tensorflow", "cudnn-version-mismatch", remedy="separate environments")
def tensorflow_beside_a_pytorch_that_pins_an_older_cudnn(env: Environment) -> None:
    env.with_uv(*TENSORFLOW)
    env.install("torch==2.5.1")
    env.settings |= LEGACY_API


@case("onnxruntime", "framework-unfit", remedy="separate environment")
def onnxruntime_for_the_cpu_beside_a_pytorch_with_cudnn_8(env: Environment) -> None:
    env.with_uv("torch==2.2.2", "numpy<2", "onnxruntime", "onnx")
    env.settings |= LEGACY_API


@case("jax", "framework-unfit")
def jax_for_the_cpu(env: Environment) -> None:
    env.with_uv("jax==0.10.2")


@case("jax")
def conda_jax_healthy(env: Environment) -> None:
    env.with_conda("jax", "jaxlib=*=cuda12*")


@case("onnxruntime", "framework-unfit")
def onnxruntime_for_the_cpu(env: Environment) -> None:
    env.with_uv("onnxruntime==1.32.0", "onnx")


@case("cupy")
def cupy_healthy(env: Environment) -> None:
    env.with_uv("cupy-cuda12x[ctk]==14.3.0")


@case("cupy", "dependency-missing")
def cupy_without_its_wheels(env: Environment) -> None:
    env.with_uv("cupy-cuda12x==14.3.0")


@case("paddle", "cudnn-not-found")
def paddle_without_libraries(env: Environment) -> None:
    env.with_uv("paddlepaddle-gpu==2.6.2", "setuptools")
    env.simulator_options = ["--gpu", "t4"]


@case("ctranslate2", "dependency-missing")
def ctranslate2_in_a_uv_project(env: Environment) -> None:
    env.with_project("uv", "ctranslate2==4.9.4")


@case("ctranslate2", "dependency-missing")
def ctranslate2_in_a_poetry_project(env: Environment) -> None:
    env.with_project("poetry", "ctranslate2==4.9.4")


@case("jax", "framework-unfit")
def jax_for_the_cpu_in_a_pixi_project(env: Environment) -> None:
    env.with_project("pixi", "python=3.12", "jax")


@case("ctranslate2", "dependency-missing")
def ctranslate2_on_pythonpath(env: Environment) -> None:
    env.with_uv("numpy")
    env.install("--target", str(env.folder / "elsewhere"), "ctranslate2==4.9.4")
    env.settings["PYTHONPATH"] = str(env.folder / "elsewhere")
