// Diagnosis as a pure function, on machines that the simulator cannot play; and the calls beneath it.
#include <catch2/catch_test_macros.hpp>

#include <atomic>
#include <chrono>
#include <thread>

#include <convguard/detail/diagnosis/gather_gpu.hpp>
#include <convguard/detail/diagnosis/library_search.hpp>

#include "failure.hpp"
#include "support.hpp"

namespace rules {

TEST_CASE_METHOD(failure, "a missing driver has a different cure in a container and in WSL") {
  known.driver = {};
  known.driver.examined = true;
  known.devices.clear();
  CHECK(code() == "no-driver");
  CHECK(says("install NVIDIA's driver, or"));
  known.host.wsl = true;
  CHECK(says("in Windows, not inside WSL"));
  known.host.container = "docker";
  CHECK(says("the GPU was not passed in"));
}

TEST_CASE_METHOD(failure,
                 "a library and a kernel module that differ are a fault only if CUDA does not start") {
  known.driver.kernel_module = "570.1";
  CHECK(code() == "unknown");
  known.driver.start_error = 100;
  known.devices.clear();
  CHECK(code() == "driver-mismatch");
  known.driver.start_error = 804;
  CHECK(says("compatibility package"));
}

TEST_CASE_METHOD(failure, "the driver may be too old for cuDNN alone") {
  known.driver.cuda_version = known.runtime.version = 12040;
  CHECK(code() == "driver-too-old");
  CHECK(says("cuDNN was built for CUDA 13.0"));
  CHECK(says("release 580 or later"));
  known.cudnn.cuda_version = 12090;
  CHECK(code() == "unknown");
}

TEST_CASE_METHOD(failure, "code from a newer toolkit is not put down to a runtime that fits the driver") {
  s.cuda_error = cuda_code::unsupported_ptx;
  CHECK(code() == "driver-too-old");
  CHECK(says("install a newer driver"));
  CHECK_FALSE(says("but the runtime is"));
}

TEST_CASE_METHOD(failure, "a process is not told to wait for itself") {
  known.devices[0].mode = facts::compute_mode::exclusive;
  known.devices[0].has_context = false;
  known.devices[0].holders = {{7, "a", 300 * mib}};
  CHECK(code() == "device-busy");
  known.devices[0].holders = {{own_pid, "", 300 * mib}};
  CHECK(code() == "unknown");
}

TEST_CASE_METHOD(failure, "releases and cards newer than any table are no fault") {
  known.cudnn.version = 99900;
  known.driver.cuda_version = 15000;
  known.devices[0].compute_capability = 200;
  CHECK(code() == "unknown");
  known.cudnn.version = 100000;
  CHECK(code() == "cudnn-version-mismatch");
}

TEST_CASE_METHOD(failure, "an older patch release is compatible, and an older minor release is not") {
  known.cudnn.header_version = 91901;
  CHECK(code() == "unknown");
  known.cudnn.header_version = 92000;
  CHECK(code() == "cudnn-version-mismatch");
  CHECK(diagnosed().kind == error_kind::environment);
}

TEST_CASE_METHOD(failure, "the floor of compute capability depends on the release") {
  known.devices[0].compute_capability = 70;
  CHECK(code() == "gpu-unsupported");
  known.cudnn.header_version = known.cudnn.version = 91002;
  known.cudnn.cuda_version = 12090;
  CHECK(code() == "unknown");
}

TEST_CASE_METHOD(failure, "memory is put down to whoever holds most, and to nobody unseen") {
  fill({{7, "a", 2900 * mib}, {8, "b", 2700 * mib}, {own_pid, "", 300 * mib}});
  CHECK(code() == "memory-held-by-others");
  CHECK(diagnosed().kind == error_kind::handle);
  fill({{own_pid, "", 5000 * mib}, {7, "a", 900 * mib}});
  CHECK(code() == "memory-held-by-self");
  fill({{own_pid, "", 300 * mib}});
  CHECK(code() == "out-of-memory");
  CHECK(says("cannot see which processes hold the memory"));
}

TEST_CASE_METHOD(failure, "under the host's pids, this process is not mistaken for another") {
  fill({{90001, "", 5900 * mib}});
  CHECK(code() == "memory-held-by-self");
  fill({{90001, "", 5600 * mib}, {90002, "", 300 * mib}});
  CHECK(code() == "out-of-memory");
  known.devices[0].has_context = false;
  CHECK(code() == "memory-held-by-others");
}

TEST_CASE_METHOD(failure, "a full card does not explain a refused argument") {
  fill({{7, "a", 5600 * mib}, {own_pid, "", 300 * mib}});
  s.cudnn_status = 2000;
  CHECK(code() == "unknown");
  CHECK_FALSE(says("ruled out: lack of device memory"));
}

TEST_CASE_METHOD(failure, "lost engines lead only when engines were lacking") {
  known.cudnn.lacks_precompiled_engines = true;
  known.cudnn.libraries = {
      {"libcudnn_ops.so.9", "/opt/lib", "", "", "", facts::need::legacy_calls, facts::library_state::ok},
      {"libcudnn_heuristic.so.9", "", "", "", "", facts::need::precompiled_engines,
       facts::library_state::missing}};
  CHECK(code() == "unknown");
  CHECK(diagnosed().other_findings.size() == 1);
  r.cause = cause::unsupported_problem;
  s.no_engines = true;
  CHECK(code() == "cudnn-incomplete");
}

TEST_CASE_METHOD(failure, "what a part of cuDNN lacks is named, and cuDNN is not called missing") {
  known.cudnn.libraries = {{"libcudnn_graph.so.9", "/opt/lib/libcudnn_graph.so.9", "",
                            "libz.so.1: cannot open shared object file: No such file or directory",
                            "libz.so.1", facts::need::everything, facts::library_state::lacks_dependency}};
  CHECK(code() == "dependency-missing");
  CHECK(says("cuDNN needs libz.so.1, which was not found"));
  CHECK(says("install zlib"));
  facts::library& part = known.cudnn.libraries[0];
  part.error = "/opt/lib/libz.so.1: file too short";
  CHECK(says("cuDNN needs libz.so.1, which does not load"));
  part.lacking = "libcuda.so";
  CHECK(says("make a link of that name to /usr/lib/libcuda.so.1"));
}

TEST_CASE_METHOD(failure, "the JIT-only package is not called incomplete") {
  using state = facts::library_state;
  known.cudnn.lacks_precompiled_engines = true;
  known.cudnn.libraries = {
      {"libcudnn_heuristic.so.9", "", "", "", "", facts::need::precompiled_engines, state::missing}};
  SECTION("unless the whole was asked for") {
    for (const std::string setting : {"AUTO", "", "GRAPH_JIT_ONLY", "FULL"}) {
      known.variables = {{"CUDNN_LIB_CONFIG", setting}};
      CHECK(says("incomplete") == (setting == "FULL"));
    }
  }
  SECTION("when it is the driver that it lacks") {
    known.cudnn.load_status = 1008;
    known.cudnn.libraries.push_back({"libcudnn_engines_runtime_compiled.so.9", "/opt/lib", "", "",
                                     "libcuda.so.1", facts::need::everything, state::lacks_dependency});
    known.driver = {};
    known.devices.clear();
    for (const bool examined : {false, true}) {
      known.driver.examined = examined;
      CHECK(code() == "no-driver");
      CHECK(diagnosed().other_findings.empty());
    }
  }
}

TEST_CASE_METHOD(failure, "a card that may be too new for its cuDNN is not ruled out") {
  CHECK(rules_out("too new"));
  known.cudnn.header_version = known.cudnn.version = 90100;
  known.cudnn.cuda_version = 12040;
  known.devices[0].compute_capability = 120;
  CHECK(code() == "unknown");
  CHECK_FALSE(rules_out("too new"));
  CHECK(says("may be too new"));
  CHECK(says("use a newer cuDNN"));
  SECTION("and is blamed when cuDNN refuses its architecture") { s.cudnn_status = 3007; }
  SECTION("and is blamed when there is no kernel for it") { s.cuda_error = cuda_code::no_kernel_image; }
  SECTION("and is blamed when a build for CUDA 11 cannot launch") {
    known.cudnn.cuda_version = 11080;
    s.cudnn_status = 5000;
  }
  CHECK(code() == "gpu-unsupported");
}

TEST_CASE_METHOD(failure, "what was not examined is not ruled out") {
  known.driver = {};
  known.cudnn = {};
  known.devices.clear();
  CHECK(code() == "unknown");
  CHECK_FALSE(says("ruled out"));
}

TEST_CASE_METHOD(failure, "a mixture is not ruled out, and a part that is labelled otherwise is one") {
  known.cudnn.libraries = {{"libcudnn_engines_tensor_ir.so.9", "/opt/lib/libcudnn_engines_tensor_ir.so.9",
                            "9.19.0.56", "", "", facts::need::nothing, facts::library_state::ok}};
  CHECK(rules_out("absent or cut short"));
  CHECK_FALSE(rules_out("release"));
  CHECK(diagnosed().other_findings.empty());
  known.cudnn.libraries[0].release = "9.24.0.43";
  CHECK(says("different releases"));
  known.cudnn.libraries[0].state = facts::library_state::damaged;
  CHECK_FALSE(rules_out("absent or cut short"));
}

TEST_CASE("an undefined symbol is traced to the library that should have it") {
  const auto owner = [](const char* symbol) {
    return owner_of_symbol(concat({"/opt/lib/libcudnn_heuristic.so.9: undefined symbol: ", symbol}));
  };
  CHECK(owner("cuTensorMapEncodeTiled") == "libcuda.so.1");
  CHECK(owner("cublasLtGetStatusString, version libcublasLt.so.12") == "libcublasLt.so.12");
  CHECK(owner("cudaGetDriverEntryPointByVersion") == "libcudart");
  CHECK(owner("nvrtcGetCUBIN") == "libnvrtc");
  CHECK(owner("_ZSt28__throw_bad_array_new_lengthv") == "libstdc++.so.6");
  CHECK(owner("cudnnGetLibConfig, version libcudnn_graph.so.9").empty());
  CHECK(owner("_ZN5cudnn3cnn5infer9GetEngineEv").empty());
  CHECK(owner_of_symbol("libz.so.1: cannot open shared object file").empty());
}

TEST_CASE_METHOD(failure, "a part that lacks another library's symbol is no mixture") {
  known.cudnn.load_status = 1008;
  known.cudnn.libraries = {{"libcudnn_engines_runtime_compiled.so.9", "/opt/lib", "",
                            "undefined symbol: cuLibraryLoadData", "libcuda.so.1", facts::need::everything,
                            facts::library_state::lacks_dependency}};
  CHECK(code() == "driver-too-old");
  CHECK(says("the driver lacks cuLibraryLoadData"));
  CHECK(diagnosed().other_findings.empty());
  known.cudnn.libraries[0].error = "undefined symbol: nvrtcGetCUBIN";
  known.cudnn.libraries[0].lacking = "libnvrtc";
  CHECK(code() == "dependency-missing");
}

TEST_CASE_METHOD(failure, "the kernel cache is among the things to try, unless it is off") {
  CHECK(says("rm -r ~/.nv/ComputeCache"));
  known.variables = {{"CUDA_CACHE_PATH", "/tmp/Ann's cache"}};
  CHECK(says(R"('/tmp/Ann'\''s cache')"));
  CHECK_FALSE(says("rm -r"));
  known.variables = {{"CUDA_CACHE_DISABLE", "1"}};
  CHECK_FALSE(says("kernel cache"));
}

TEST_CASE("a quoted word comes through the shell unchanged") {
  CHECK(shell_quoted("/usr/lib/wsl/lib") == "/usr/lib/wsl/lib");
  for (const std::string word : {"", "a b", "it's", "$HOME `id` \\ \"*\"", "~", "a;b\nc"})
    CHECK(support::run({"/bin/sh", "-c", "printf '[%s]' " + shell_quoted(word)}).text == "[" + word + "]");
}

TEST_CASE("the loader's complaint is traced to the library that is lacking") {
  const os::library loaded = os::load_library(NEEDY_STAND_IN);
  CHECK(loaded.handle == nullptr);
  CHECK(loaded.lacking == os::name_of(STAND_IN));
  CHECK(os::load_library("/no/such/libcudnn.so.9").lacking.empty());
}

TEST_CASE("library names are read from a file, across the edges of its pieces") {
  const support::scratch_folder folder;
  const std::string names(
      "libcudnn_engines_new.so\0cudnn_engines_src/"
      "a.cc\0cudnn_engines_other64_9.dll\0libcudnn_engines_new.so.9",
      100);
  for (const std::size_t before : {std::size_t{0}, mib - 80, mib - 10}) {
    folder.write("file", std::string(before, 'x') + names);
    CHECK(libraries_named_in(folder.path() + "/file", "cudnn_engines_") ==
          support::words{"cudnn_engines_new", "cudnn_engines_other"});
  }
}

TEST_CASE("a wheel's release is not confused with that of cudnn-frontend beside it") {
  const support::scratch_folder site;
  const std::string file = "nvidia/cudnn/lib/libcudnn.so.9";
  site.write(file, "");
  site.write("nvidia_cudnn_frontend-1.23.0.dist-info/METADATA", "");
  CHECK(release_of(site.path() + "/" + file).empty());
  site.write("nvidia_cudnn_cu12-9.1.0.70.dist-info/METADATA", "");
  CHECK(release_of(site.path() + "/" + file) == "9.1.0.70");
}

TEST_CASE("work that hangs is left behind") {
  static std::atomic<bool> released{false};
  const auto hang = [](void*) {
    while (!released) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  };
  CHECK_FALSE(os::finishes_within(10, hang, nullptr));
  released = true;
  CHECK(os::finishes_within(60'000, hang, nullptr));
}

TEST_CASE("a late step is not started twice, and is asked again once it has ended") {
  static std::atomic<bool> released{false};
  static std::atomic<int> starts{0};
  const auto slow = [](facts& known) {
    ++starts;
    while (!released) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    known.driver.examined = true;
  };
  facts known;
  CHECK_FALSE(gather_in_time(known, slow, "it", 0));
  CHECK_FALSE(gather_in_time(known, slow, "it", 60));
  released = true;
  for (int i = 0; i < 10'000 && !gather_in_time(known, slow, "it", 60); ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  CHECK(known.driver.examined);
  CHECK(starts == 2);
}

}  // namespace rules
