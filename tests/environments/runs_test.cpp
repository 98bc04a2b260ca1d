// The doctor's verdict on what really ran: a stand-in for PyTorch in a real Python, and users' own programs.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "diagnosis/support.hpp"

namespace run_tests {

using namespace support;
using convguard::detail::contains;

const std::string guard = BIN_FOLDER "/convguard-exec";
const std::string starts_cudnn = "start libcudnn.so.9";

/// A virtual environment with the stand-in, on a simulated card with the real cuDNN.
struct machine : scratch_folder {
  std::string name, prefix, python, site;
  words card;

  explicit machine(const std::string& folder = "an env", const std::string& version = "2.5.1")
      : name(folder), prefix(path() + "/" + folder), python(prefix + "/bin/python") {
    fs::create_directories(prefix);
    REQUIRE(run({"python3", "-m", "venv", "--without-pip", path() + "/made"}).failure.empty());
    fs::rename(path() + "/made", prefix);
    write(name + "/bin/activate", "");
    site = name + "/lib/" + fs::directory_iterator(prefix + "/lib")->path().filename().string() +
           "/site-packages/";
    fs::copy_file(TESTS_FOLDER "/environments/torch_stand_in.py", place(site + "torch/__init__.py"));
    describe("torch-" + version, "", "");
  }

  void describe(const std::string& release, const std::string& file, const std::string& requirements) const {
    write(site + release + ".dist-info/METADATA", requirements);
    write(site + release + ".dist-info/RECORD", "torch/__init__.py,,\n" + file + ",,\n");
  }

  /// A wheel whose library the loader does not find by itself.
  void add_wheel(const std::string& release, const std::string& file) const {
    REQUIRE(run({C_COMPILER, "-shared", "-xc", "/dev/null", "-o", place(site + file)}).failure.empty());
    describe(release, file, "");
  }

  [[nodiscard]] outcome start(const std::string& steps, const words& command) const {
    return run(with({"STEPS=" + steps, "PYTHONPATH=", "LD_LIBRARY_PATH=" NVIDIA_FOLDERS}) + simulated(card) +
               command);
  }

  [[nodiscard]] outcome examine(const std::string& steps, const words& options = {"--json"}) const {
    return start(steps, words{doctor, "--env", prefix} + options);
  }

  [[nodiscard]] words own_program() const { return {python, "-c", "import torch; torch.work()"}; }
};

TEST_CASE("all is well only of what ran, and then the doctor says what comes next") {
  const machine here;
  const outcome ran = here.examine(starts_cudnn, {}), predicted = here.examine("raise never", {"--no-run"});
  INFO(ran.text << predicted.text);
  CHECK(ran.says("Waiting for torch 2.5.1"));
  CHECK(ran.says("All is well with torch 2.5.1"));
  CHECK(ran.says("grows on demand"));
  CHECK(ran.says("convguard-exec -- "));
  CHECK(predicted.says("No fault is predicted"));
  CHECK_FALSE(predicted.says("All is well"));
  CHECK_FALSE(predicted.says("never"));
}

TEST_CASE("a run that fails, hangs or leaves without a word is never well") {
  const machine here;
  const outcome raised = here.examine("raise its own \x1b trouble");
  CHECK(raised.cause() == "unknown");
  CHECK(raised.json()["frameworks"][0]["error"] == R"(RuntimeError: its own \x1b trouble)");
  const outcome hung = here.examine("hang", {"--json", "--timeout", "2"});
  CHECK(hung.cause() == "unknown");
  CHECK(contains(hung.advice(), "torch 2.5.1 did not finish within 2 s"));
  CHECK(here.examine("leave").cause() == "unknown");
}

TEST_CASE("one command names each library that the run lacked, and none that it did without") {
  const machine here;
  const outcome said = here.examine(
      "try libcudart.so.11.0;try libcusolver.so.7;try libcupti.so.7;try libcudnn.so.7;open libcudnn.so.9;try "
      "libcufft.so.7;raise no GPU");
  CHECK(said.findings().back() == "dependency-missing");
  CHECK(
      said.json()["findings"].back()["message"] ==
      "torch 2.5.1 needs libcudart.so.11.0, libcusolver.so.7, libcufft.so.7, which the loader does not find");
  CHECK(contains(said.json().at("command").get<std::string>(), "nvidia-cusolver-cu11 nvidia-cufft-cu11"));
  CHECK(here.examine("try libcusolver.so.7").cause() == "ok");
}

TEST_CASE("a framework's refusal of a version is read from its words") {
  const outcome said = machine().examine(
      "open libcudnn.so.9;raise Loaded runtime CuDNN library: 9.0.0 but source was compiled with: 9.98.1.");
  CHECK(said.cause() == "cudnn-version-mismatch");
  CHECK(contains(said.json().at("command").get<std::string>(), ">=9.98,<10"));
}

TEST_CASE("a build for the CPU, or without code for the card, is unfit") {
  machine here;
  CHECK(here.examine("cpu").cause() == "framework-unfit");
  here.card = {"--gpu", "rtx5090"};
  const outcome said =
      here.examine("raise CUDA error: no kernel image is available for execution on the device");
  CHECK(said.cause() == "framework-unfit");
  CHECK(contains(said.advice(), "compute capability 12.0"));
  here.card = {"--gpu", "agx-orin"};
  const outcome on_jetson = here.examine("cpu");
  CHECK(contains(on_jetson.advice(), "JetPack"));
  CHECK_FALSE(on_jetson.json().contains("command"));
}

TEST_CASE("memory is judged as it was when the run failed") {
  machine here;
  here.card = {"--gpu", "t4", "--free", "14GiB"};
  const outcome said = here.examine("take;" + starts_cudnn);
  CHECK(said.cause() == "memory-held-by-self");
  CHECK(contains(said.advice(), "torch 2.5.1 holds most of it"));
}

TEST_CASE("the doctor never tells the kernel that started it to stop") {
  const machine here;
  // The shell stands for the kernel. The second command keeps it from becoming the simulator.
  const std::string script =
      R"("$1" --gpu gtx1660ti --holder "$$:python:5580MiB" -- "$2" --json --env "$3"; exit $?)";
  const std::string title = GENERATE("ipykernel_launcher", "sh");
  const outcome said = run(with({"STEPS=" + starts_cudnn, "LD_LIBRARY_PATH=" NVIDIA_FOLDERS}) +
                           words{"sh", "-c", script, title, simulated()[0], doctor, here.prefix});
  CHECK(said.cause() == "memory-held-by-self");
  CHECK(contains(said.advice(),
                 title == "sh" ? "the process that started this one" : "this notebook's own kernel"));
  CHECK_FALSE(contains(said.advice(), "stop"));
}

TEST_CASE("a cure lasts, whatever characters the path holds") {
  const std::string folder = GENERATE("it's $(touch x) `a` \"b\" !", "new\nline \xff%s\\n");
  const machine here(folder);
  here.add_wheel("nvidia_cusolver_cu11-11.4.1", "nvidia/cusolver/lib/libcusolver.so.7");
  here.add_wheel("nvidia_cuda_runtime_cu11-11.8.0", "nvidia/cuda_runtime/lib/libcudart.so.11.0");
  const std::string steps = "try libcudart.so.11.0;open libcusolver.so.7";
  const std::string command = here.examine(steps).json().at("command");
  INFO(command);
  REQUIRE(run({"env", "-C", here.path(), "sh", "-c", command}).failure.empty());
  const words activated{"sh", "-c", R"(. "$0/bin/activate" && exec "$@")", here.prefix};
  CHECK(here.start(steps, activated + here.own_program()).failure.empty());
  CHECK_FALSE(fs::exists(here.path() + "/x"));
}

TEST_CASE("no command overwrites a library that another framework runs with") {
  const machine here;
  const std::string file = "nvidia/curand/lib/libcurand.so.10";
  here.add_wheel("nvidia_curand_cu12-10.3.5", file);
  here.write(here.site + "cupy_cuda11x-13.0.dist-info/METADATA", "");
  here.write(here.site + "cupy_cuda11x-13.0.dist-info/RECORD", "cupy/__init__.py,,\n");
  here.write(here.site + "cupy/__init__.py", R"(import ctypes
try: ctypes.CDLL("libcudart.so.11.0")
except OSError: ctypes.CDLL("/nowhere/libcurand.so.10"))");
  const outcome said = here.examine("open " + here.path() + "/" + here.site + file);
  INFO(said.text);
  CHECK(contains(said.advice(), "separate environments: the cure would take nvidia-curand-cu12 from torch"));
  CHECK_FALSE(said.json().contains("command"));
}

TEST_CASE("a project's own tool makes the change") {
  const auto [folder, lock, start] = GENERATE(table<std::string, std::string, std::string>(
      {{"app/.venv", "uv.lock", "uv add --project "},
       {"app/.venv", "poetry.lock", "poetry add --directory "},
       {"app/.pixi/envs/default", "pixi.lock", "pixi add --manifest-path "}}));
  const machine here(folder);
  here.write("app/" + lock, "");
  const outcome said = here.start("open libcublas.so.11", {doctor, "--json", "--env", here.path() + "/app"});
  CHECK(said.json().at("command").get<std::string>().rfind(start + here.path() + "/app", 0) == 0);
}

TEST_CASE("an externally managed Python gets a command that its pip takes") {
  const machine here;
  here.remove(here.name + "/pyvenv.cfg");
  const std::string library = fs::path(here.site).parent_path().parent_path();
  here.write(library + "/EXTERNALLY-MANAGED", "");
  const std::string user_site = "home/.local/lib/" + fs::path(library).filename().string() + "/site-packages";
  fs::rename(here.path() + "/" + here.site, here.place(user_site));
  fs::create_directories(here.path() + "/" + here.site);
  const outcome said =
      here.start("open libcublas.so.11", {"env", "-u", "PYTHONNOUSERSITE", "HOME=" + here.path() + "/home",
                                          doctor, "--json", "--env", here.prefix});
  const std::string command = said.json().at("command");
  CHECK(contains(command, "pip install --break-system-packages --user 'nvidia-cublas-cu11"));
  CHECK(contains(command, user_site + "/nvidia/cublas/lib"));
}

TEST_CASE("a doctor with an environment of its own examines the active one") {
  const machine here, tool;
  fs::remove_all(tool.path() + "/" + tool.site);
  tool.write(tool.site + "convguard-0.dist-info/RECORD", "");
  tool.link(tool.name + "/bin/convguard-doctor", doctor);
  const outcome said =
      here.start("", {"env", "VIRTUAL_ENV=" + here.prefix, tool.prefix + "/bin/convguard-doctor", "--json"});
  CHECK(said.json().at("environment") == here.prefix);
}

TEST_CASE("the user's own program is diagnosed, and runs without the guard's cures") {
  machine here;
  const words examine{doctor, "--json", "--"}, convolves{BIN_FOLDER "/legacy_after"};
  CHECK(here.start("", examine + convolves).cause() == "ok");
  CHECK(contains(here.start("", examine + words{BIN_FOLDER "/legacy_before"}).advice(),
                 "cudnnConvolutionForward failed"));
  CHECK(here.start("", examine + words{"true"}).cause() == "unknown");
  CHECK(here.start("", examine + words{"/no/such/program"}).failure == "exited with status 2");

  const outcome lacking = here.start("try libcublas.so.11", examine + here.own_program());
  CHECK(lacking.cause() == "dependency-missing");
  CHECK(lacking.json().at("environment") == here.prefix);

  here.card = {"--fail", "cudnnCreate=CUDNN_STATUS_INTERNAL_ERROR@1"};
  const outcome failed = here.start("", words{guard, "--"} + examine + words{BIN_FOLDER "/legacy_before"});
  CHECK(failed.json().at("ok") == false);
  CHECK(failed.json().at("attempts").at(0).at("call") == "cudnnCreate");
}

TEST_CASE("a program whose convolutions cannot be seen is neither blamed nor called well") {
  const machine here;
  here.add_wheel("nvidia_cublas_cu11-11.11.3", "nvidia/cublas/lib/libcublas.so.11");
  const outcome said =
      here.start("open " + here.path() + "/" + here.site + "nvidia/cublas/lib/libcublas.so.11",
                 words{doctor, "--"} + here.own_program());
  INFO(said.text);
  CHECK(said.failure.empty());
  CHECK(said.says("not checked: whether the program convolved"));
  CHECK_FALSE(said.says("All is well"));
}

TEST_CASE("a program that is late is asked to end, with all that it has started") {
  const scratch_folder here;
  const std::string script = R"(sh -c 'trap "touch saved; exit" TERM; sleep 600 & wait'; sleep 600)";
  const outcome said = run(with({"-C", here.path()}) + simulated() +
                           words{doctor, "--json", "--timeout", "2", "--", "sh", "-c", script});
  CHECK(contains(said.advice(), "did not finish within 2 s"));
  CHECK(fs::exists(here.path() + "/saved"));
}

TEST_CASE("convguard-exec explains a library that is missing, and is silent about one that is not needed") {
  const machine here;
  const words guarded = words{guard, "--"} + here.own_program();
  const outcome failed = here.start("open libcublas.so.11", guarded),
                went_on = here.start("try libcublas.so.11", guarded);
  CHECK(failed.failure == "exited with status 1");
  CHECK(went_on.failure.empty());
  for (const outcome& said : {failed, went_on}) {
    INFO(said.text);
    CHECK(said.says("needs libcublas.so.11, which the loader does not find [dependency-missing]"));
    CHECK(said.says("pip install 'nvidia-cublas-cu11"));
  }
  for (const char* steps :
       {"try libcudnn.so.7;open libcudnn.so.9", "try libcupti.so.7", "open libcuda.so.1;raise a typo"})
    CHECK_FALSE(here.start(steps, guarded).says("convguard:"));
}

}  // namespace run_tests
