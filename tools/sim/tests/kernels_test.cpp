// The program's own kernels, which are launched as empty, and the modules that hold them.
#include <elf.h>

#include <catch2/generators/catch_generators.hpp>

#include <array>
#include <cstddef>
#include <cstring>

#include "programs.hpp"

namespace sim_test {

namespace {

constexpr const char* empty_notice = "convguard-sim: the program's own GPU kernels do not run";

cudaError_t launch_kernel(dim3 grid, dim3 block, cudaStream_t stream = nullptr, void** arguments = nullptr) {
  return cudaLaunchKernel(static_cast<const void*>(empty_notice), grid, block, arguments, 0, stream);
}

void* load_module(const void* image) {
  CUDA_OK(cudaSetDevice(0));
  void* module = nullptr;
  REQUIRE(driver("cuModuleLoadData", &module, image) == 0);
  return module;
}

int launch_from_module(unsigned threads) {
  void* kernel = nullptr;
  REQUIRE(driver("cuModuleGetFunction", &kernel, load_module(".version 8.0"), "scale") == 0);
  return driver("cuLaunchKernel", kernel, 1U, 1U, 1U, threads, 1U, 1U, 0U, nullptr, nullptr, nullptr);
}

// The tables of a cubin with `__device__ float given[2] = {2, 3}, zeroed[4];`.
struct small_cubin {
  Elf64_Ehdr header{};
  std::array<Elf64_Shdr, 5> sections{};
  std::array<Elf64_Sym, 3> symbols{};
  std::array<float, 3> values{1, 2, 3};
  std::array<char, 16> names{"\0given\0zeroed"};

  small_cubin() {
    std::memcpy(header.e_ident, ELFMAG, SELFMAG);
    header.e_ident[EI_CLASS] = ELFCLASS64;
    header.e_shoff = offsetof(small_cubin, sections);
    header.e_shnum = 5;
    sections[1] = {0, SHT_STRTAB, 0, 0, offsetof(small_cubin, names), sizeof names, 0, 0, 1, 0};
    sections[2] = {0, SHT_SYMTAB, 0, 0, offsetof(small_cubin, symbols), sizeof symbols, 1, 0, 8, 0};
    sections[3] = {0, SHT_PROGBITS, 0, 0, offsetof(small_cubin, values), sizeof values, 0, 0, 4, 0};
    sections[4] = {0, SHT_NOBITS, 0, 0, 0, 16, 0, 0, 4, 0};
    symbols[1] = {1, STT_OBJECT, 0, 3, 4, 8};
    symbols[2] = {7, STT_OBJECT, 0, 4, 0, 16};
  }
};

}  // namespace

TEST_CASE("child: launches kernels with the runtime", "[.]") {
  for (int i = 0; i < 3; ++i) CUDA_OK(launch_kernel(1, 32));
}

TEST_CASE("child: launches kernels with the driver", "[.]") {
  for (int i = 0; i < 3; ++i) CHECK(launch_from_module(32) == 0);
}

TEST_CASE("child: loads a module and launches nothing", "[.]") { load_module(".version 8.0"); }

TEST_CASE("the first empty launch says that it is one") {
  const std::string api = GENERATE("runtime", "driver");
  const auto [status, output] = launch_case("", "child: launches kernels with the " + api);
  CHECK(status == 0);
  CHECK_THAT(output, ContainsSubstring(empty_notice));
  CHECK(output.find(empty_notice) == output.rfind(empty_notice));
}

TEST_CASE("a program that launches no kernel gets no notice") {
  const auto [status, output] = launch_case("", "child: loads a module and launches nothing");
  CHECK(status == 0);
  CHECK_THAT(output, !ContainsSubstring(empty_notice));
}

TEST_CASE_METHOD(fresh, "an empty kernel is queued, and leaves its output as NaN") {
  auto* const stream = make_stream();
  char* output = allocate(16);
  void* argument = &output;
  auto* const start = record(stream);
  CUDA_OK(launch_kernel(1, 4, stream, &argument));
  auto* const stop = record(stream);
  CUDA_OK(cudaEventSynchronize(stop));
  float milliseconds = 0;
  CUDA_OK(cudaEventElapsedTime(&milliseconds, start, stop));
  CHECK(milliseconds > 0);
  CHECK(all_nan(download(output, 4)));
}

TEST_CASE_METHOD(fresh, "a launch must fit the card, and needs a live stream") {
  CHECK(launch_kernel(0, 32) == cudaErrorInvalidConfiguration);
  CHECK(launch_kernel({1, 65536}, 32) == cudaErrorInvalidConfiguration);
  CHECK(launch_kernel(1, {32, 33}) == cudaErrorInvalidConfiguration);
  CHECK(launch_from_module(1025) == cudaErrorInvalidValue);

  auto* const stream = make_stream();
  CUDA_OK(cudaStreamDestroy(stream));
  CHECK(launch_kernel(1, 32, stream) == cudaErrorInvalidResourceHandle);
  CHECK(faults() == kinds{"dead-object"});
}

TEST_CASE_METHOD(fresh, "a cubin's variables have their sizes and values until it is unloaded") {
  const small_cubin image;
  void* const module = load_module(&image);
  const auto variable = [&](const char* name) {
    void* address = nullptr;
    std::size_t bytes = 0;
    REQUIRE(driver("cuModuleGetGlobal_v2", &address, &bytes, module, name) == 0);
    return download(address, bytes / sizeof(float));
  };
  CHECK(variable("given") == floats{2, 3});
  CHECK(variable("zeroed") == floats(4, 0));
  CHECK(variable("given") == floats{2, 3});
  CHECK(gpu.live().allocations == 2);
  CHECK(driver("cuModuleGetGlobal_v2", nullptr, nullptr, module, "absent") == cudaErrorSymbolNotFound);

  CHECK(driver("cuModuleUnload", module) == 0);
  CHECK(gpu.live().allocations == 0);
  CHECK(driver("cuModuleUnload", module) == cudaErrorInvalidResourceHandle);
  CHECK(faults() == kinds{"dead-object"});
}

TEST_CASE("child: asks PTX for a variable", "[.]") {
  driver("cuModuleGetGlobal_v2", nullptr, nullptr, load_module(".version 8.0"), "given");
}

TEST_CASE("the variables of other images are not simulated") {
  const auto [status, output] = launch_case("", "child: asks PTX for a variable");
  CHECK(status == 69);
  CHECK_THAT(output, ContainsSubstring("only for a cubin"));
}

}  // namespace sim_test
