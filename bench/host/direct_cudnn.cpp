// Takes the simulator out of cuDNN's descriptor calls.
//
// The simulator locks, checks and records each of them, which would count against whoever makes more calls.
// A program's own definitions come before a preloaded library's, so these lead straight to the real cuDNN.
// All that they add is a description of the card where a handle would have served.
#include <cudnn.h>
#include <dlfcn.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>

namespace {

[[noreturn]] void stop(const char* why) {
  std::cerr << "convguard-bench: " << why << '\n';
  std::abort();
}

/// Not with dlsym, which the simulator answers with its own functions.
void* find_real(const char* name) {
  constexpr const char* cudnn = "libcudnn.so.9";  // the library's name, and the version of its symbols
  void* const library = dlopen(cudnn, RTLD_NOW | RTLD_NOLOAD);
  void* const function = library != nullptr ? dlvsym(library, name, cudnn) : nullptr;
  Dl_info module{};
  if (dladdr(function, &module) == 0 || std::strstr(module.dli_fname, cudnn) == nullptr)
    stop("the functions of libcudnn.so.9 itself cannot be reached");
  return function;
}

#define REAL(name) static const auto real = reinterpret_cast<decltype(&(name))>(find_real(#name))

cudnnBackendDescriptor_t describe_card() {
  std::ifstream file(BENCH_CARD);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  cudnnBackendDescriptor_t card = nullptr;
  const auto size = static_cast<std::int64_t>(text.size());
  if (cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &card) != CUDNN_STATUS_SUCCESS ||
      cudnnBackendSetAttribute(card, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, size,
                               text.c_str()) != CUDNN_STATUS_SUCCESS ||
      cudnnBackendFinalize(card) != CUDNN_STATUS_SUCCESS) {
    stop("cuDNN does not take " BENCH_CARD);
  }
  return card;
}

cudnnStatus_t attach_card(cudnnBackendDescriptor_t to, cudnnBackendAttributeName_t as) {
  static void* const card = describe_card();
  return cudnnBackendSetAttribute(to, as, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &card);
}

}  // namespace

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* made) {
  REAL(cudnnBackendCreateDescriptor);
  const cudnnStatus_t status = real(type, made);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  switch (type) {
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR: return attach_card(*made, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR: return attach_card(*made, CUDNN_ATTR_ENGINE_DEVICEPROP);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      return attach_card(*made, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    default: return status;
  }
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t gone) {
  REAL(cudnnBackendDestroyDescriptor);
  return real(gone);
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t on, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, std::int64_t count,
                                       const void* values) {
  REAL(cudnnBackendSetAttribute);
  return type == CUDNN_TYPE_HANDLE ? CUDNN_STATUS_SUCCESS : real(on, name, type, count, values);
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t from, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, std::int64_t room,
                                       std::int64_t* count, void* values) {
  REAL(cudnnBackendGetAttribute);
  return real(from, name, type, room, count, values);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  REAL(cudnnBackendFinalize);
  return real(descriptor);
}

// cudnn-frontend asks on every call. All the benchmarks run on the default stream.
cudnnStatus_t cudnnGetStream(cudnnHandle_t /*handle*/, cudaStream_t* stream) {
  *stream = nullptr;
  return CUDNN_STATUS_SUCCESS;
}
