// Broken and healthy installations, made of links to the real libraries.
#include <cudnn.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <convguard/detail/diagnosis/facts_text.hpp>

#include "support.hpp"

namespace installations {

using namespace support;
namespace detail = convguard::detail;

const fs::path installed = CUDNN_FOLDER;
const std::string cuda_major = std::to_string(CUDART_VERSION / 1000);
const std::string cublas = "libcublasLt.so." + cuda_major;
const std::string runtime = "libcudart.so." + cuda_major;

std::string part(const std::string& name) { return "libcudnn_" + name + ".so.9"; }

struct release {
  std::string text;
  int version;
  fs::path libraries;
};

std::vector<release> other_releases() {
  std::vector<release> found;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(RELEASES_FOLDER, absent)) {
    int major = 0, minor = 0, patch = 0, cuda = 0;
    const std::string name = entry.path().filename();
    if (std::sscanf(name.c_str(), "%d.%d.%d-cu%d", &major, &minor, &patch, &cuda) != 4) continue;
    const int version = major * 10000 + minor * 100 + patch;
    if (cuda == CUDART_VERSION / 1000 && version != CUDNN_VERSION && entry.path().extension() != ".partial")
      found.push_back({detail::cudnn_text(version), version, entry.path() / "nvidia/cudnn/lib"});
  }
  if (found.empty()) SKIP("needs further cuDNN releases: run scripts/fetch-cudnn-releases.sh");
  return found;
}

/// Where the installed cuDNN finds what it needs of CUDA.
std::vector<fs::path> dependencies() {
  static const auto paths = [] {
    std::vector<fs::path> found;
    const auto report = run(with() + words{doctor, "--json"}).json();
    for (const auto& library : report["facts"]["cudnn"]["libraries"]) {
      const std::string name = library["name"];
      if (name.find("cudnn") == std::string::npos && library["state"] == "ok")
        found.emplace_back(library["path"]);
      if (name.rfind("libnvrtc", 0) != 0 || library["state"] != "ok") continue;
      const std::string folder = found.back().parent_path();
      for (const auto& entry : fs::directory_iterator(folder)) {
        if (entry.path().filename().string().rfind("libnvrtc-builtins.so.", 0) == 0) found.push_back(entry);
      }
    }
    return found;
  }();
  return paths;
}

/// A complete cuDNN in a folder of its own, to be broken by the test.
struct installation : scratch_folder {
  explicit installation(const fs::path& from = installed) {
    if (detail::os::is_system_folder(fs::canonical(installed).string()))
      SKIP("cuDNN lies in a folder that the loader always searches, so its parts cannot be hidden");
    for (const auto& entry : fs::directory_iterator(from)) {
      const std::string name = entry.path().filename();
      if (name.rfind("libcudnn", 0) == 0 && entry.path().extension() == ".9") link(name, entry.path());
    }
    for (const fs::path& file : dependencies()) link(file.filename(), file);
    link(runtime, fs::path(RUNTIME_FOLDER) / runtime);
  }

  [[nodiscard]] outcome start(const words& command, const words& variables = {}) const {
    return run(with(variables + words{"LD_LIBRARY_PATH=" + path()}) + simulated() + without_loader_cache() +
               command);
  }
  [[nodiscard]] outcome examine(const words& options = {}) const {
    return start(words{doctor, "--json"} + options);
  }
};

TEST_CASE("a healthy installation gives no finding, and the doctor proves it") {
  const installation cudnn;
  const outcome examined = cudnn.examine();
  CHECK(examined.cause() == "ok");
  CHECK(examined.json()["proved"]);
  CHECK(examined.json()["facts"]["cudnn"]["version"] == CUDNN_VERSION);
  CHECK(examined.json()["facts"]["cudnn"]["path"] == cudnn.path() + "/libcudnn.so.9");
  const outcome ran = cudnn.start({subject, "convolve"});
  CHECK(ran.cause() == "ok");
  CHECK_FALSE(ran.says("notice"));
}

TEST_CASE("Fashion-MNIST is learnt without libcudnn_graph, and on a card that cuDNN has dropped",
          "[training]") {
  const words train{BIN_FOLDER "/train_classifier", "/usr/share/datasets/fashion-mnist"};
  if (!fs::exists(train[0]) || !fs::exists(train[1]))
    SKIP("needs the training example, and Debian's dataset-fashion-mnist");
  const bool is_broken = GENERATE(true, false);
  const installation cudnn;
  if (is_broken) cudnn.remove(part("graph"));
  const auto start = [&](const words& variables) {
    return is_broken ? cudnn.start(train, variables)
                     : run(with(variables) + simulated({"--gpu", "gtx1080"}) + train);
  };
  const std::string cause = is_broken ? "[cudnn-incomplete]" : "[gpu-unsupported]";
  const outcome refused = start({}), trained = start({"CONVGUARD_FINISH_WITHOUT_CUDNN=1"});
  INFO(refused.text << trained.text << trained.failure);
  CHECK((refused.says(cause) && refused.says("finish_without_cudnn") && !refused.says("accuracy")));
  REQUIRE((trained.says(cause) && trained.says("accuracy ")));
  const double accuracy = std::stod(trained.text.substr(trained.text.rfind("accuracy ") + 9));
  CHECK(accuracy > 78);
  std::printf("accuracy %.1f%% under %s\n", accuracy, cause.c_str());
}

TEST_CASE("other healthy releases give no finding") {
  for (const release& other : other_releases()) {
    INFO(other.text);
    const installation cudnn(other.libraries);
    const outcome examined = cudnn.examine({"--built-against", other.text});
    CHECK(examined.cause() == "ok");
    CHECK(examined.json()["facts"]["cudnn"]["version"] == other.version);
    if (other.version > CUDNN_VERSION) CHECK(cudnn.start(convguard_run).cause() == "ok");
  }
}

TEST_CASE("without a driver the libraries are still checked, and the driver leads") {
  const installation cudnn;
  cudnn.remove(part("graph"));
  const words setting = with({"LD_LIBRARY_PATH=" + cudnn.path()}) + without_loader_cache();
  const outcome examined = run(setting + words{doctor, "--json"});
  if (examined.found_driver()) SKIP("this machine's driver cannot be hidden");
  CHECK(examined.findings() == words{"no-driver", "cudnn-incomplete"});
  CHECK(examined.cause() == "no-driver");

  cudnn.link(part("graph"), installed / part("graph"));
  CHECK(run(setting + convguard_run).cause() == "no-driver");
}

TEST_CASE("the toolkit's stub is named, with what put it there") {
  const fs::path stub = fs::path(RUNTIME_FOLDER) / "stubs/libcuda.so";
  if (!fs::exists(stub)) SKIP("this CUDA has no stubs folder");
  const installation cudnn;
  cudnn.link("libcuda.so.1", stub);
  for (const words& program : {words{doctor, "--json"}, convguard_run}) {
    const outcome ran = run(with({"LD_LIBRARY_PATH=" + cudnn.path()}) + program);
    CHECK(ran.cause() == "stub-driver");
    CHECK(detail::contains(ran.advice(), cudnn.path() + "/libcuda.so.1"));
    CHECK(detail::contains(ran.advice(), "LD_LIBRARY_PATH"));
  }
}

TEST_CASE("a missing library that would abort or stop cuDNN is named") {
  const auto [file, cause] =
      GENERATE(table<std::string, std::string>({{part("graph"), "cudnn-incomplete"},
                                                {part("engines_runtime_compiled"), "cudnn-incomplete"},
                                                {cublas, "dependency-missing"}}));
  const installation cudnn;
  cudnn.remove(file);
  CHECK(cudnn.examine().findings() == words{cause});
  for (const words& program : {convguard_run, words{subject, "start-twice"}}) {
    const outcome ran = cudnn.start(program);
    CHECK(ran.cause() == cause);
    CHECK(ran.json()["error"] == "environment_error");
    CHECK(detail::contains(ran.advice(), file));
  }
}

TEST_CASE("a file that is cut short is not loaded, which would crash") {
  const std::string file = GENERATE(part("graph"), part("heuristic"));
  const installation cudnn;
  cudnn.write(file, detail::os::read_file(installed / file, 100'000));
  CHECK(cudnn.examine().findings() == words{"cudnn-incomplete"});
  const outcome ran = cudnn.start(convguard_run);
  CHECK(ran.cause() == "cudnn-incomplete");
  CHECK(ran.says("truncated"));
}

void check_degraded(const installation& cudnn, const std::string& cause) {
  CHECK(cudnn.examine().findings() == words{cause});
  // Without a driver nothing can be compiled, and cuDNN answers SUCCESS with an empty list.
  const words plan{command_line, "plan",     "--gpu",   "h100",  "--input",
                   "2x8x8x8",    "--filter", "8x8x3x3", "--json"};
  CHECK(run(with({"LD_LIBRARY_PATH=" + cudnn.path()}) + simulated({"--driver", "none"}) +
            without_loader_cache() + plan)
            .cause() == cause);
}

TEST_CASE("the silent loss of the precompiled engines is noticed") {
  const installation cudnn;
  cudnn.remove(GENERATE(part("heuristic"), part("engines_precompiled")));
  check_degraded(cudnn, "cudnn-incomplete");
}

TEST_CASE("an installation without precompiled engines is not refused, and the observer is told") {
  if (CUDNN_VERSION < 91800) SKIP("earlier releases do not start without their precompiled engines");
  const installation cudnn;
  cudnn.remove(part("heuristic"));
  const outcome ran = cudnn.start({subject, "convolve"});
  CHECK(ran.says("notice: cuDNN is incomplete: " + part("heuristic")));
  // Whether an engine can be compiled at run time depends on what NVRTC finds.
  const std::string result = ran.cause();
  CHECK((result == "ok" || result == "cudnn-incomplete"));
}

TEST_CASE("heuristics or engines of another release are noticed, whether or not they load") {
  const std::string file = GENERATE(part("heuristic"), part("engines_precompiled"));
  for (const release& other : other_releases()) {
    INFO(file << " of " << other.text);
    const installation cudnn;
    cudnn.link(file, other.libraries / file);
    check_degraded(cudnn, "cudnn-mixed");
  }
}

TEST_CASE("a graph library of another release is a mixture, and each file is listed") {
  for (const release& other : other_releases()) {
    INFO(other.text);
    const installation cudnn;
    cudnn.link(part("graph"), other.libraries / part("graph"));
    CHECK(cudnn.examine().cause() == "cudnn-mixed");
    const outcome ran = cudnn.start(convguard_run);
    CHECK(ran.cause() == "cudnn-mixed");
    const std::string evidence = ran.json()["evidence"].dump();
    CHECK(detail::contains(evidence, cudnn.path() + "/" + part("graph") + " (" + other.text));
    CHECK(detail::contains(evidence, cudnn.path() + "/" + part("heuristic")));
  }
}

TEST_CASE("a missing legacy library is the doctor's business, and does not stop convguard") {
  const installation cudnn;
  cudnn.remove(GENERATE(part("ops"), part("cnn")));
  CHECK(cudnn.examine().findings() == words{"cudnn-incomplete"});
  CHECK(cudnn.start(convguard_run).cause() == "ok");
}

TEST_CASE("a legacy library of another release is a mixture") {
  for (const release& other : other_releases()) {
    const installation cudnn;
    cudnn.link(part("ops"), other.libraries / part("ops"));
    CHECK(cudnn.examine().findings() == words{"cudnn-mixed"});
  }
}

TEST_CASE("a library that only newer releases have is missed there") {
  const std::string file = part("engines_tensor_ir");
  for (const release& other : other_releases()) {
    if (!fs::exists(other.libraries / file)) continue;
    const installation cudnn(other.libraries);
    cudnn.remove(file);
    const outcome examined = cudnn.examine({"--built-against", "any"});
    CHECK(examined.findings() == words{"cudnn-incomplete"});
    CHECK(detail::contains(examined.advice(), file));
  }
}

TEST_CASE("a library that only newer releases have may be of another release, too") {
  const std::string file = part("engines_tensor_ir");
  std::vector<release> newer;
  for (const release& other : other_releases()) {
    if (fs::exists(other.libraries / file)) newer.push_back(other);
  }
  if (newer.size() < 2) SKIP("needs two releases with that library: run scripts/fetch-cudnn-releases.sh");
  for (const auto& [whole, stray] : {std::pair{newer[0], newer[1]}, std::pair{newer[1], newer[0]}}) {
    INFO(stray.text << " in " << whole.text);
    const installation cudnn(whole.libraries);
    cudnn.link(file, stray.libraries / file);
    const outcome examined = cudnn.examine({"--built-against", "any"});
    CHECK(examined.findings() == words{"cudnn-mixed"});
    CHECK(detail::contains(examined.json()["evidence"].dump(), file + " (" + stray.text));
    // Whether or not cuDNN objects, the program is told: by an exception, or through its observer.
    CHECK(cudnn.start({subject, "convolve"}).says("cuDNN's libraries come from different releases"));
  }
}

TEST_CASE("what a part of cuDNN is linked to is named, as absent or as unusable") {
  const installation cudnn;
  cudnn.link(part("graph"), NEEDY_STAND_IN);
  const std::string needed = fs::path(STAND_IN).filename();
  for (const char* fault : {"was not found", "does not load"}) {
    for (const words& program : {words{doctor, "--json"}, convguard_run}) {
      const outcome ran = cudnn.start(program);
      CHECK(ran.cause() == "dependency-missing");
      CHECK(ran.json()["message"] == "cuDNN needs " + needed + ", which " + fault);
    }
    cudnn.write(needed, "no library");
  }
}

TEST_CASE("a part of cuDNN that lacks a function of the driver puts the fault on the driver") {
  const installation cudnn;
  cudnn.link(GENERATE(part("graph"), part("engines_runtime_compiled")), PART_STAND_IN);
  for (const words& program : {words{doctor, "--json"}, convguard_run}) {
    const outcome ran = cudnn.start(program);
    CHECK(ran.cause() == "driver-too-old");
    CHECK(detail::contains(ran.advice(), "cuFunctionOfALaterDriver"));
    CHECK_FALSE(ran.says("cudnn-mixed"));
  }
}

TEST_CASE("the first releases of cuDNN 9 tell of a missing part with NOT_INITIALIZED") {
  if (detail::contains(installed.string(), "/nvidia/"))
    SKIP("the doctor was built with this cuDNN on its run path");
  const installation cudnn;
  for (const char* name :
       {"graph", "ops", "cnn", "adv", "heuristic", "engines_precompiled", "engines_runtime_compiled"})
    cudnn.link(part(name), EARLY_STAND_IN);
  cudnn.link("libcudnn.so.9", EARLY_STAND_IN);
  cudnn.link("libnvrtc.so.12", EARLY_STAND_IN);
  const auto examine = [&] {
    return run(with({"LD_LIBRARY_PATH=" + cudnn.path()}) + simulated({"--driver", "none"}) +
               without_loader_cache() + words{doctor, "--json", "--built-against", "any"});
  };
  CHECK(examine().findings() == words{"no-driver"});  // the status alone proves nothing
  cudnn.remove(part("engines_runtime_compiled"));
  const outcome examined = examine();
  CHECK(examined.findings() == words{"no-driver", "cudnn-incomplete"});
  CHECK(examined.says(part("engines_runtime_compiled") + " was not found"));
}

TEST_CASE("an installation that compiles all its engines at run time is valid") {
  if (CUDNN_VERSION < 91800) SKIP("earlier releases do not start without their precompiled engines");
  const installation cudnn;
  for (const char* name : {"heuristic", "engines_precompiled", "ops", "cnn", "adv"}) cudnn.remove(part(name));
  cudnn.remove(cublas);
  const words setting =
      with({"LD_LIBRARY_PATH=" + cudnn.path()}) + simulated({"--driver", "none"}) + without_loader_cache();
  CHECK(run(setting + words{doctor, "--json"}).findings() == words{"no-driver"});
  CHECK(run(setting + convguard_run).cause() == "no-driver");
}

TEST_CASE("libraries are found under their full names alone, as cuDNN finds them") {
  const installation cudnn;
  const std::string rest = detail::cudnn_text(CUDNN_VERSION).substr(1);
  for (const char* name : {"graph", "heuristic"}) {
    cudnn.remove(part(name));
    cudnn.link(part(name) + rest, installed / part(name));
  }
  CHECK(cudnn.start(convguard_run).cause() == "ok");
}

TEST_CASE("founding case A: an older cuDNN is loaded than the program was built against") {
  for (const release& other : other_releases()) {
    if (other.version / 100 >= CUDNN_VERSION / 100) continue;
    const installation cudnn(other.libraries);
    for (const words& program : {words{doctor, "--json"}, convguard_run}) {
      const outcome ran = cudnn.start(program);
      CHECK(ran.cause() == "cudnn-version-mismatch");
      CHECK(detail::contains(ran.advice(), other.text));
      CHECK(detail::contains(ran.advice(), detail::cudnn_text(CUDNN_VERSION)));
      CHECK(detail::contains(ran.json()["evidence"].dump(), cudnn.path() + "/libcudnn.so.9"));
    }
  }
}

TEST_CASE("a wheel is judged against what the framework beside it requires") {
  const release other = other_releases().front();
  const installation dependencies_only;
  for (const auto& entry : fs::directory_iterator(dependencies_only.path())) {
    if (detail::contains(entry.path().filename().string(), "cudnn")) fs::remove(entry);
  }
  const scratch_folder environment;
  const std::string site = "lib/python3.12/site-packages/";
  environment.link(site + "nvidia", other.libraries.parent_path().parent_path());
  const auto examine_with = [&](const std::string& requirement) {
    environment.write(
        site + "torch-2.9.0.dist-info/METADATA",
        "Name: torch\nRequires-Dist: nvidia-cudnn-cu13" + requirement + "; platform_system == \"Linux\"\n");
    return run(with({"LD_LIBRARY_PATH=" + dependencies_only.path()}) + simulated() +
               words{doctor, "--json", "--env", environment.path()});
  };
  const outcome healthy = examine_with("==" + other.text + ".5");
  CHECK(healthy.cause() == "ok");
  CHECK(healthy.json()["facts"]["cudnn"]["version"] == other.version);
  const outcome behind = examine_with(" (<10.0,>=9.99.0.1)");
  CHECK(behind.cause() == "cudnn-version-mismatch");
  CHECK(behind.says("expected by torch-2.9.0"));
}

TEST_CASE("with no cuDNN, or one of another major version, the doctor still starts") {
  if (detail::contains(installed.string(), "/nvidia/"))
    SKIP("the doctor was built with this cuDNN on its run path");
  const installation folder;
  folder.remove("libcudnn.so.9");
  const scratch_folder conda;
  conda.link("lib/libcudnn.so.9", STAND_IN);
  const outcome absent = folder.start({doctor, "--json"}, {"CONDA_PREFIX=" + conda.path()});
  CHECK(absent.findings() == words{"cudnn-not-found"});
  CHECK(detail::contains(absent.json()["evidence"].dump(), folder.path()));
  CHECK(detail::contains(absent.json()["evidence"].dump(), conda.path() + "/lib/libcudnn.so.9"));

  folder.link("libcudnn.so.7", STAND_IN);
  const outcome older = folder.examine();
  CHECK(older.findings() == words{"cudnn-version-mismatch"});
  CHECK(older.says("cuDNN 7.6.5 is loaded"));
}

TEST_CASE("without a shared runtime, the doctor's convolution goes through the driver's calls") {
  const installation here;
  here.remove(runtime);
  const words examine = without_loader_cache() + words{doctor, "--json"};
  const words setting = with({"LD_LIBRARY_PATH=" + here.path()});
  const nlohmann::json sound = run(setting + simulated() + examine).json();
  if (!sound["facts"]["runtime"]["path"].get<std::string>().empty()) SKIP("the runtime cannot be hidden");
  CHECK(sound.at("proved") == true);

  const outcome failed =
      run(setting + simulated({"--fail", "cudaMalloc=cudaErrorECCUncorrectable"}) + examine);
  CHECK(failed.cause() == "hardware-fault");
  const nlohmann::json attempt = failed.json().at("attempts").at(0);
  CHECK(attempt.at("call") == "cuMemAlloc_v2");
  CHECK(attempt.at("status_name") == "CUDA_ERROR_ECC_UNCORRECTABLE");
}

}  // namespace installations
