#include "deviceless/cublaslt_stand_in.hpp"

#include <cstddef>
#include <cstring>
#include <string_view>

namespace convguard::deviceless {
namespace {

constexpr int success = 0;

int create_handle(void** handle) {
  static char never_read = 0;
  *handle = &never_read;
  return success;
}

int destroy_handle(void* /*handle*/) { return success; }

// Every product has one algorithm, which needs no workspace. On a card cuBLASLt may refuse, or want some.
int find_algorithms(void* /*handle*/, void* /*product*/, void* /*a*/, void* /*b*/, void* /*c*/, void* /*d*/,
                    void* /*preference*/, int wanted, void* results, int* found) {
  constexpr std::size_t result_bytes = 96;  // sizeof(cublasLtMatmulHeuristicResult_t)
  *found = wanted > 0 ? 1 : 0;
  if (*found != 0) std::memset(results, 0, result_bytes);
  return success;
}

}  // namespace

void* cublaslt_stand_in(void* /*library*/, const char* name, const void* /*caller*/) {
  const std::string_view wanted = name;
  if (wanted == "cublasLtCreate") return reinterpret_cast<void*>(&create_handle);
  if (wanted == "cublasLtDestroy") return reinterpret_cast<void*>(&destroy_handle);
  if (wanted == "cublasLtMatmulAlgoGetHeuristic") return reinterpret_cast<void*>(&find_algorithms);
  return nullptr;
}

}  // namespace convguard::deviceless
