// cuBLAS's handles, which frameworks make whether or not they multiply. Its products are empty launches.
#include <type_traits>

#include "cuda/entry.hpp"
#include "cuda/kernels.hpp"
#include "loader/libraries.hpp"
#include "loader/stubs.hpp"

namespace sim {

namespace {

// cublasStatus_t. The header is not among those that the project needs.
enum cublas_status : int { cublas_success = 0, cublas_not_initialized = 1, cublas_execution_failed = 13 };

template <class Body>
int with_cublas(const void* handle, Body body, const char* function = __builtin_FUNCTION()) noexcept try {
  const locked_world w;
  w->current_call = function;
  body(w->find(w->cublas_handles, handle, "handle"));
  return cublas_success;
} catch (const cuda_failure& failure) {
  return failure.status == cudaErrorInvalidResourceHandle ? cublas_not_initialized : cublas_execution_failed;
}

int create_cublas(void** handle) noexcept try {
  const locked_world w;
  require(handle != nullptr);
  w->start();
  w->throw_if_sticky();
  w->enter_context(w->thread().device);
  const object_id id = new_id();
  w->cublas_handles[id] = {};
  *handle = as_handle<void*>(id);
  return cublas_success;
} catch (const cuda_failure&) {
  return cublas_not_initialized;
}

}  // namespace

SIM_EXPORT int cublasCreate_v2(void** handle) {
  const auto status = call_displaced_stub<int>("cublasCreate_v2", __builtin_return_address(0), handle);
  return status ? *status : create_cublas(handle);
}

SIM_EXPORT int cublasDestroy_v2(void* handle) {
  const locked_world w;
  if (w->outlived(handle)) return cublas_success;
  return with_cublas(handle, [&](cublas_handle&) { w->cublas_handles.erase(address_of(handle)); });
}

// The real library tells its version, and needs no handle for that.
SIM_EXPORT int cublasGetVersion_v2(void* handle, int* version) {
  if (const auto status =
          call_displaced_stub<int>("cublasGetVersion_v2", __builtin_return_address(0), handle, version))
    return *status;
  void* const real = real_function(cublas_library, "cublasGetVersion_v2");
  return real != nullptr ? reinterpret_cast<int (*)(void*, int*)>(real)(nullptr, version)
                         : cublas_not_initialized;
}

SIM_EXPORT int cublasLtCreate(void** handle) { return create_cublas(handle); }
SIM_EXPORT int cublasLtDestroy(void* handle) { return cublasDestroy_v2(handle); }

SIM_EXPORT int cublasSetWorkspace_v2(void* handle, void*, std::size_t) {
  return with_cublas(handle, [](cublas_handle&) {});
}

#define SIM_CUBLAS_SETTING(name, field)                                                                    \
  SIM_EXPORT int cublasSet##name(void* handle, decltype(cublas_handle::field) value) {                     \
    return with_cublas(handle, [&](cublas_handle& found) { found.field = value; });                        \
  }                                                                                                        \
  SIM_EXPORT int cublasGet##name(void* handle, std::add_pointer_t<decltype(cublas_handle::field)> value) { \
    return with_cublas(handle, [&](cublas_handle& found) { *value = found.field; });                       \
  }

SIM_CUBLAS_SETTING(Stream_v2, stream)
SIM_CUBLAS_SETTING(MathMode, math_mode)
SIM_CUBLAS_SETTING(PointerMode_v2, pointer_mode)

#define SIM_CUBLAS_PRODUCT(name)                                                  \
  SIM_EXPORT int name(void* handle) {                                             \
    return with_cublas(handle, [](cublas_handle& found) {                         \
      require(launch_empty_kernel(nullptr, {}, {}, found.stream) == cudaSuccess); \
    });                                                                           \
  }

SIM_CUBLAS_PRODUCT(cublasSgemm_v2)
SIM_CUBLAS_PRODUCT(cublasSgemmStridedBatched)
SIM_CUBLAS_PRODUCT(cublasGemmEx)
SIM_CUBLAS_PRODUCT(cublasGemmStridedBatchedEx)

}  // namespace sim
