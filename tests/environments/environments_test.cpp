// The doctor on frameworks that it has never heard of. The real loader says what is right.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "diagnosis/support.hpp"

namespace environment_tests {

using namespace support;
using convguard::detail::contains;

const std::string rpath = "-Wl,--disable-new-dtags,-rpath,", runpath = "-Wl,--enable-new-dtags,-rpath,";
const std::string wheel_folder = "$ORIGIN/../nvidia/cudnn/lib";

/// A virtual environment with a wheel of cuDNN 7.6.5 and its runtime, and other copies of both elsewhere.
struct machine : scratch_folder {
  const std::string name = "it's an env", prefix = path() + "/" + name;
  const std::string site = name + "/lib/python3.11/site-packages/";
  std::string driver = "10.1";

  machine() {
    write(name + "/pyvenv.cfg", "home = /nowhere\n");
    compile("environments/python.c", name + "/bin/python", {"-ldl"});
    put_libraries(site + "nvidia/cudnn/lib");
    put_libraries("elsewhere");
    compile("diagnosis/stand_in.c", "preloaded.so", {"-shared", "-fPIC"});
    describe("nvidia_cudnn_cu11-7.6.5", "nvidia/cudnn/lib/libcudnn.so.7", "");
  }

  void compile(const std::string& source, const std::string& output, const words& flags) const {
    const outcome said = run(words{C_COMPILER, TESTS_FOLDER "/" + source, "-o", place(output)} + flags);
    INFO(said.text);
    REQUIRE(said.failure.empty());
  }

  void put_libraries(const std::string& folder) const {
    for (const char* file : {"libcudnn.so.7", "libcudart.so.10.0"})
      compile("diagnosis/stand_in.c", folder + "/" + file,
              {"-shared", "-fPIC", std::string("-Wl,-soname,") + file});
  }

  void describe(const std::string& release, const std::string& file, const std::string& requirements,
                const std::string& installer = "pip") const {
    const std::string folder = site + release + ".dist-info/";
    write(folder + "METADATA",
          "Metadata-Version: 2.1\r\n" + requirements + "\r\nRequires-Dist: in the text\r\n");
    write(folder + "RECORD",
          file + ",," + std::to_string(fs::file_size(path() + "/" + site + file)) + "\r\n");
    write(folder + "INSTALLER", installer + "\n");
  }

  void install(const std::string& framework, bool opens, const words& flags,
               const std::string& versions = ">=7.6", const std::string& installer = "pip") const {
    const words linked{"-shared",
                       "-fPIC",
                       "-Wl,--no-as-needed",
                       opens ? "-DOPENS_CUDNN" : path() + "/elsewhere/libcudnn.so.7",
                       path() + "/elsewhere/libcudart.so.10.0",
                       "-ldl"};
    compile("environments/framework.c", site + framework + "/core.so", linked + flags);
    describe(framework + "-1.0", framework + "/core.so",
             "Requires-Dist: nvidia-cudnn-cu11 (" + versions + "); extra == 'gpu'\r\n", installer);
  }

  /// The cuDNN that the framework gets, or nothing if it cannot start.
  [[nodiscard]] std::string truth(const std::string& framework, const std::string& library_path) const {
    const outcome said = run(with({"LD_LIBRARY_PATH=" + library_path}) +
                             words{prefix + "/bin/python", path() + "/" + site + framework + "/core.so"});
    return said.failure.empty() ? fs::canonical(said.text).string() : "";
  }

  [[nodiscard]] outcome examine(const std::string& library_path = "",
                                const words& options = {"--json"}) const {
    // The preload comes ahead of the simulator, whose cuDNN and runtime are newer ones.
    return run(
        with({"LD_LIBRARY_PATH=" + library_path, "PYTHONPATH=", "LD_PRELOAD=" + path() + "/preloaded.so"}) +
        simulated({"--gpu", "gtx1080", "--driver", driver}) + words{doctor, "--env", prefix} + options);
  }

  /// The library path that a shell has after running `command`.
  [[nodiscard]] static std::string paste(const std::string& command, const std::string& library_path = "") {
    const outcome said = run(with({"LD_LIBRARY_PATH=" + library_path}) +
                             words{"/bin/sh", "-c", command + R"( && printf %s "$LD_LIBRARY_PATH")"});
    INFO(command << "\n" << said.text);
    REQUIRE(said.failure.empty());
    return said.text;
  }
};

TEST_CASE("the doctor examines the file that the loader gives a framework") {
  const machine here;
  const bool opens = GENERATE(false, true);
  const words flags = GENERATE(words{}, words{rpath + wheel_folder}, words{runpath + wheel_folder});
  here.install("novel", opens, flags);
  for (const std::string& library_path : {std::string(), here.path() + "/elsewhere"}) {
    CAPTURE(opens, flags, library_path);
    const std::string truth = here.truth("novel", library_path);
    const outcome said = here.examine(library_path);
    CHECK(truth.empty() == (flags.empty() && library_path.empty()));
    CHECK(said.cause() == (truth.empty() ? "cudnn-not-found" : "ok"));
    const nlohmann::json verdict = said.json()["frameworks"].at(0);
    CHECK(verdict["name"] == "novel");
    CHECK(verdict["proved"] == !truth.empty());
    if (!truth.empty()) CHECK(fs::canonical(verdict["facts"]["cudnn"]["path"].get<std::string>()) == truth);
  }
}

TEST_CASE("Python's own run path counts, unless the framework has a RUNPATH") {
  const machine here;
  here.put_libraries(here.name + "/lib");
  here.compile("environments/python.c", here.name + "/bin/python", {rpath + "$ORIGIN/../lib", "-ldl"});
  const words flags = GENERATE(words{}, words{runpath + "$ORIGIN"});
  here.install("novel", GENERATE(false, true), flags);
  CHECK(here.truth("novel", "").empty() == !flags.empty());
  CHECK(here.examine().cause() == (flags.empty() ? "ok" : "cudnn-not-found"));
}

TEST_CASE("each framework gets its own verdict, and good news names only the sound one") {
  const machine here;
  here.install("broken", false, {});
  here.install("sound", true, {rpath + wheel_folder});
  const nlohmann::json report = here.examine().json();
  CHECK(report["ok"] == false);
  CHECK(report["frameworks"].at(0)["ok"] == false);
  CHECK(report["frameworks"].at(1)["ok"] == true);
  CHECK(report["findings"].at(0)["frameworks"] == words{"broken"});
  CHECK(here.examine("", {}).says("No fault is predicted for sound 1.0, which did not run.\n"));
  CHECK_FALSE(here.examine("", {}).says("All is well"));
  CHECK(report["predicted"] == true);
}

TEST_CASE("an environment without a framework is not called well") {
  const machine here;
  const outcome said = here.examine("", {});
  INFO(said.text);
  CHECK(said.says("no framework that uses cuDNN or cuBLAS was found"));
  CHECK_FALSE(said.says("All is well"));
}

TEST_CASE("a command survives the shell, whatever the path holds") {
  const machine here;
  here.install("novel", true, {runpath + "$ORIGIN", "-Wl,-rpath," + here.path() + "/runtime"});
  here.link("runtime/libcudart.so.10.0", here.path() + "/elsewhere/libcudart.so.10.0");
  REQUIRE(here.truth("novel", "/kept").empty());
  const std::string cured = machine::paste(here.examine("/kept").json().at("command"), "/kept");
  CHECK(contains(cured, ":/kept"));
  CHECK_FALSE(here.truth("novel", cured).empty());
  CHECK(here.examine(cured).cause() == "ok");
}

TEST_CASE("the release that a framework requires is asked of the installer that brought it") {
  const machine here;
  const std::string installer = GENERATE("pip", "uv");
  here.install("novel", true, {rpath + wheel_folder}, ">=7.7,<8", installer);
  const outcome said = here.examine();
  REQUIRE(said.cause() == "cudnn-version-mismatch");

  const std::string echo = "#!/bin/sh\nprintf '[%s]' \"$0\" \"$@\"\n";
  for (const std::string& program : {here.name + "/bin/python", std::string("bin/uv")}) {
    here.write(program, echo);
    fs::permissions(here.path() + "/" + program, fs::perms::owner_all);
  }
  const std::string python = "[" + here.prefix + "/bin/python]";
  CHECK(machine::paste("PATH=" + here.path() + "/bin; " + said.json().at("command").get<std::string>()) ==
        (installer == "pip" ? python + "[-m][pip][install]"
                            : "[" + here.path() + "/bin/uv][pip][install][--python]" + python) +
            "[nvidia-cudnn-cu11>=7.7,<8]");
}

TEST_CASE("a prediction runs neither the environment's Python nor the framework's code") {
  const machine here;
  const std::string trace = here.path() + "/ran";
  here.write("trace.c", "#include <stdio.h>\n__attribute__((constructor)) static void f(void) { fopen(\"" +
                            trace + "\", \"w\"); }\n");
  here.install("novel", false, {rpath + wheel_folder, here.path() + "/trace.c"});
  here.compile("environments/python.c", here.name + "/bin/python", {here.path() + "/trace.c", "-ldl"});
  CHECK(here.examine().cause() == "ok");
  CHECK_FALSE(fs::exists(trace));
  CHECK_FALSE(here.truth("novel", "").empty());
  CHECK(fs::exists(trace));
}

TEST_CASE("a framework whose binary is cut short, or lost, is to be reinstalled") {
  const machine here;
  here.install("novel", false, {rpath + wheel_folder});
  const std::string file = here.path() + "/" + here.site + "novel/core.so";
  for (std::uintmax_t bytes = fs::file_size(file) / 2; fs::exists(file); bytes /= 4) {
    bytes > 0 ? fs::resize_file(file, bytes) : here.remove(here.site + "novel/core.so");
    const outcome said = here.examine("", {});
    INFO(bytes << " bytes: " << said.failure << "\n" << said.text);
    CHECK(said.failure == "exited with status 1");
    CHECK(said.says("--force-reinstall --no-deps novel==1.0"));
  }
}

TEST_CASE("no command asks the package index for a build that came from elsewhere") {
  const machine here;
  here.install("novel", false, {rpath + wheel_folder});
  const std::string site = here.path() + "/" + here.site;
  SECTION("a local version") { fs::rename(site + "novel-1.0.dist-info", site + "novel-1.0+cu100.dist-info"); }
  SECTION("a file or a URL") { here.write(here.site + "novel-1.0.dist-info/direct_url.json", "{}"); }
  fs::resize_file(site + "novel/core.so", fs::file_size(site + "novel/core.so") / 2);
  const nlohmann::json finding = here.examine().json().at("findings").back();
  CHECK(finding.at("remedy") == "reinstall novel from where it came");
  CHECK_FALSE(finding.contains("command"));
}

/// Its card is too old for its torch, which is built for CUDA 13.
struct machine_with_torch : machine {
  explicit machine_with_torch(const std::string& version) {
    driver = "12.4";
    const std::string runtime = site + "torch/libcudart.so.13";
    compile("diagnosis/stand_in.c", runtime, {"-shared", "-fPIC", "-Wl,-soname,libcudart.so.13"});
    compile("environments/framework.c", site + "torch/core.so",
            {"-shared", "-fPIC", "-DOPENS_CUDNN", "-Wl,--no-as-needed", path() + "/" + runtime,
             rpath + "$ORIGIN:" + wheel_folder, "-ldl"});
    describe("torch-" + version, "torch/core.so", "");
  }

  void add_dependent(const std::string& release, const std::string& versions) const {
    write(site + release + ".py", "");
    describe(release, release + ".py", "Requires-Dist: torch" + versions + "\r\n");
  }

  [[nodiscard]] std::string command() const {
    return examine("", {"--json", "--no-run"}).json().at("command");
  }
};

TEST_CASE("a local build is removed before the release of the same number is asked for") {
  const std::string local = GENERATE("", "+cu130");
  const machine_with_torch here("2.7.1" + local);
  here.add_dependent("torchvision-0.22.1" + local, "==2.7.1");
  const std::string command = here.command();
  INFO(command);
  CHECK(contains(command, "uninstall -y torch nvidia-cudnn-cu11 torchvision &&") == !local.empty());
  CHECK(contains(command, "install torch==2.7.1 torchvision"));
}

TEST_CASE("an older framework brings along the packages that would refuse it") {
  const machine_with_torch here("2.16.0");
  here.add_dependent("content-1.0", ">=2.7");
  here.add_dependent("indifferent-1.0", "");
  here.add_dependent("optional-1.0", ">=2.14; extra == 'gpu'");
  here.add_dependent("torchvision-0.29.2", " (>=2.14.0)");
  const std::string command = here.command();
  INFO(command);
  CHECK(contains(command, "install torch==2.7.1 torchvision"));
}

TEST_CASE("a fault of the card leads, whichever framework it strikes") {
  const machine_with_torch here("2.16.0");
  here.install("ctranslate2", false, {});
  CHECK(here.examine("", {"--json", "--no-run"}).findings() ==
        words{"framework-unfit", "cudnn-not-found", "dependency-missing"});
}

TEST_CASE("a project's folder stands for the virtual environment in it") {
  const machine here;
  here.install("novel", false, {});
  here.link("project/.venv", here.prefix);
  const nlohmann::json report =
      run(with({"-C", here.path() + "/project"}) + words{doctor, "--json", "--env", "."}).json();
  CHECK(report.at("environment") == fs::canonical(here.path()).string() + "/project/.venv");
  CHECK(report.at("frameworks").size() == 1);
}

}  // namespace environment_tests
