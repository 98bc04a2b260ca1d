// Programs that a preloaded definition does not reach: through dlsym, stubs, or a static runtime.
#include "programs.hpp"

namespace sim_test {

namespace {

template <class Function>
std::string library_of(Function* function) {
  Dl_info module{};
  REQUIRE(dladdr(reinterpret_cast<void*>(function), &module) != 0);
  return module.dli_fname;
}

// The simulator defines neither function.
std::string real_cudnn() { return library_of(dlsym(RTLD_DEFAULT, "cudnnGetVersion")); }
std::string real_runtime() { return library_of(dlsym(RTLD_DEFAULT, "cudaRuntimeGetVersion")); }

}  // namespace

TEST_CASE_METHOD(fresh, "dlsym on a library's own handle gives the simulated function") {
  void* address = nullptr;
  cudnnHandle_t handle = nullptr;
  CHECK(call_in(real_runtime().c_str(), "cudaMalloc", &address, mib) == 0);
  CHECK(call_in(real_cudnn().c_str(), "cudnnCreate", &handle) == 0);
  CHECK(gpu.live().allocations == 1);
  CHECK(gpu.live().handles == 1);
}

TEST_CASE("dlsym leaves real what needs no device, and missing what a library lacks") {
  void* const cudnn = dlopen(real_cudnn().c_str(), RTLD_NOW);
  CHECK(library_of(dlsym(cudnn, "cudnnSetTensor4dDescriptor")) == real_cudnn());
  for (void* const library : {dlopen(real_runtime().c_str(), RTLD_NOW), dlopen("libm.so.6", RTLD_NOW)}) {
    REQUIRE(library != nullptr);
    const void* const found = dlsym(library, "cudnnCreate");
    const char* const complaint = dlerror();
    CHECK(found == nullptr);
    REQUIRE(complaint != nullptr);
    CHECK_THAT(complaint, ContainsSubstring("cudnnCreate"));
  }
}

TEST_CASE("a framework's stub still decides which cuDNN is loaded, and whether there is one") {
  const auto loading = [](const std::string& path) {
    return launch("-- env 'CUDNN_TO_LOAD=" + path + "' '" STUB_USER "'").output;
  };
  CHECK(loading(real_cudnn()) == "cudnnCreate gives 0\n");
  CHECK(loading("libcudnn.so.0") == "cudnnCreate gives 77\n");
}

#if defined(STATIC_RUNTIME) && defined(__x86_64__)
TEST_CASE("a static CUDA runtime is simulated, with or without its symbols") {
  for (const std::string program : {STATIC_RUNTIME, STRIPPED_RUNTIME}) {
    const auto [status, output] = launch("--gpu rtx4090 -- '" + program + "'");
    CHECK(status == 0);
    CHECK(output == "42 from compute capability 8.9\n");
  }
}
#endif

}  // namespace sim_test
