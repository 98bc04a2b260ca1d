// Loading and launching our kernels. It goes through the driver's entry points, since early releases of CUDA
// 12 lack the runtime's calls for this.
#pragma once

#include <mutex>
#include <string>

#include <convguard/detail/gpu/origin.hpp>
#include <convguard/detail/kernels/launches.hpp>
#include <convguard/detail/kernels/ptx.hpp>

namespace convguard::detail::kernels {

/// The driver's statuses have the runtime's numbers.
inline void check_driver(int status, const char* call) {
  if (status != 0) throw cuda_result(call, cudaErrorUnknown, static_cast<cudaError_t>(status)).failure();
}

/// For a call that needs a context. A thread has none until the runtime has given it one.
template <class Call>
int in_context(Call call) {
  const int status = call();
  if (status != cudaErrorDeviceUninitialized) return status;
  CONVGUARD_DETAIL_RETRIED(cudaSetDevice(current_device()));
  return call();
}

template <class Function>
Function* require_driver_function(const char* name) {
  void* const found = driver_function(name);
  check_driver(found != nullptr ? cudaSuccess : cudaErrorCallRequiresNewerDriver, name);
  return reinterpret_cast<Function*>(found);
}

CONVGUARD_COLD inline void* library_of(const std::string& ptx) {
  using load = int(void**, const void*, void*, void*, unsigned, void*, void*, unsigned);
  void* library = nullptr;
  check_driver(require_driver_function<load>("cuLibraryLoadData")(&library, ptx.c_str(), nullptr, nullptr, 0,
                                                                  nullptr, nullptr, 0),
               "cuLibraryLoadData");
  return library;
}

CONVGUARD_COLD inline void* kernel_in(void* library, const char* entry) {
  void* found = nullptr;
  check_driver(
      require_driver_function<int(void**, void*, const char*)>("cuLibraryGetKernel")(&found, library, entry),
      "cuLibraryGetKernel");
  return found;
}

/// A CUkernel. It belongs to no CUDA context, and so outlives a device reset. It is never unloaded, since a
/// captured graph may refer to it. Throws `call_failure`.
CONVGUARD_COLD inline void* compiled(kernel which) {
  struct table {
    std::mutex mutex;
    std::array<void*, module_texts.size()> libraries{}, kernels{};
  };
  static table* const loaded = new table;
  const auto i = static_cast<size_t>(which);
  const std::lock_guard lock(loaded->mutex);
  if (loaded->libraries[i] == nullptr) loaded->libraries[i] = library_of(text_of(i));
  if (loaded->kernels[i] == nullptr)
    loaded->kernels[i] = kernel_in(loaded->libraries[i], module_texts[i].entry);
  return loaded->kernels[i];
}

/// A kernel that is loaded on the current device. Both calls throw `call_failure`.
class loaded_kernel {
 public:
  explicit loaded_kernel(kernel which) : loaded_kernel(compiled(which)) {}

  /// From a CUkernel.
  explicit loaded_kernel(void* code) : launch_(require_driver_function<launch_function>("cuLaunchKernel")) {
    auto* const get_function = require_driver_function<int(void**, void*)>("cuKernelGetFunction");
    check_driver(in_context([&] { return get_function(&function_, code); }), "cuKernelGetFunction");
  }

  /// A launch that is refused has written nothing, so it gets a second try.
  void start(launch& planned, cudaStream_t stream) const {
    void* parameter = &planned.given;
    const auto once = [&] {
      return launch_(function_, planned.blocks, 1, 1, block_size, 1, 1, 0, explicit_stream(stream),
                     &parameter, nullptr);
    };
    if (const int status = in_context(once); status != 0 && once() != 0)
      check_driver(status, "cuLaunchKernel");
  }

 private:
  using launch_function = int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                              cudaStream_t, void**, void**);

  launch_function* launch_;
  void* function_ = nullptr;
};

}  // namespace convguard::detail::kernels
