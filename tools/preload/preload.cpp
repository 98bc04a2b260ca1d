// LD_PRELOAD puts these functions in front of cuDNN's, for a program that cannot be rebuilt.
#include <dlfcn.h>
#include <link.h>

#include <cstddef>
#include <string>
#include <vector>

#include <convguard/detail/compat/handles.hpp>

#include "report_sink.hpp"

namespace {

namespace detail = convguard::detail;

/// The next definition among those that all of the program sees, and so our own calls too.
void* visible_function(const char* name) {
  // Our own calls go to the program's cuDNN too. One that came with a plug-in has to be made visible first.
  const std::string library = detail::concat({"libcudnn.so.", CUDNN_MAJOR});
  dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  return dlsym(RTLD_NEXT, name);
}

/// A definition that only a plug-in sees, in a cuDNN of another major version or name. We displace it too.
void* private_function(const char* name) {
  std::vector<std::string> files;
  const auto collect = [](dl_phdr_info* file, std::size_t /*unused*/, void* list) {
    if (*file->dlpi_name != '\0') static_cast<std::vector<std::string>*>(list)->emplace_back(file->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(collect, &files);
  const auto file_of = [](const void* address) {
    Dl_info found{};
    return dladdr(address, &found) != 0 ? found.dli_fbase : nullptr;
  };
  const void* const ours = file_of(reinterpret_cast<const void*>(&private_function));
  for (const std::string& file : files) {
    void* const library = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    void* const function = dlsym(library, name);
    if (function != nullptr && file_of(function) != ours) return function;  // its library stays loaded
    dlclose(library);
  }
  return nullptr;
}

/// The function that the program would have called without us.
void* next_function(const char* name) {
  void* const visible = visible_function(name);
  return visible != nullptr ? visible : private_function(name);
}

#define NEXT(function) reinterpret_cast<decltype(&(function))>(next_function(#function))

/// Another major release has other statuses and lacks functions that we call, so it is left alone.
bool cudnn_is_ours() {
  static const bool ours = [] {
    const auto version = reinterpret_cast<decltype(&cudnnGetVersion)>(visible_function("cudnnGetVersion"));
    return version != nullptr && version() / 10000 == CUDNN_MAJOR;
  }();
  return ours;
}

cudnnStatus_t told(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS && convguard::last_report() != nullptr) {
    convguard::preload::publish(*convguard::last_report());
  }
  return status;
}

/// `own` is null in a program that found our function by name but has no cuDNN.
template <class Own, class... Arguments>
cudnnStatus_t convolve(Own own, Arguments... arguments) {
  if (own == nullptr) return CUDNN_STATUS_NOT_INITIALIZED;
  return cudnn_is_ours() ? told(detail::guarded(own, arguments...)) : own(arguments...);
}

}  // namespace

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  thread_local bool retrying = false;  // the retries call this function too
  const auto own = NEXT(cudnnCreate);
  if (own == nullptr) return CUDNN_STATUS_NOT_INITIALIZED;
  // No check of the installation comes first: what works without us must work with us.
  const cudnnStatus_t status = own(handle);
  if (status == CUDNN_STATUS_SUCCESS || retrying || !cudnn_is_ours()) return status;
  retrying = true;
  const bool created = told(detail::create_handle(handle)) == CUDNN_STATUS_SUCCESS;
  retrying = false;
  return created ? CUDNN_STATUS_SUCCESS : status;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  const auto own = NEXT(cudnnDestroy);
  if (own == nullptr) return CUDNN_STATUS_NOT_INITIALIZED;
  detail::forget_handle(handle);
  return own(handle);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t xDesc,
                                      const void* x, cudnnFilterDescriptor_t wDesc, const void* w,
                                      cudnnConvolutionDescriptor_t convDesc, cudnnConvolutionFwdAlgo_t algo,
                                      void* workSpace, size_t workSpaceSizeInBytes, const void* beta,
                                      cudnnTensorDescriptor_t yDesc, void* y) {
  static const auto own = NEXT(cudnnConvolutionForward);
  return convolve(own, handle, alpha, xDesc, x, wDesc, w, convDesc, algo, workSpace, workSpaceSizeInBytes,
                  beta, yDesc, y);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t wDesc, const void* w,
                                           cudnnTensorDescriptor_t dyDesc, const void* dy,
                                           cudnnConvolutionDescriptor_t convDesc,
                                           cudnnConvolutionBwdDataAlgo_t algo, void* workSpace,
                                           size_t workSpaceSizeInBytes, const void* beta,
                                           cudnnTensorDescriptor_t dxDesc, void* dx) {
  static const auto own = NEXT(cudnnConvolutionBackwardData);
  return convolve(own, handle, alpha, wDesc, w, dyDesc, dy, convDesc, algo, workSpace, workSpaceSizeInBytes,
                  beta, dxDesc, dx);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                             cudnnTensorDescriptor_t xDesc, const void* x,
                                             cudnnTensorDescriptor_t dyDesc, const void* dy,
                                             cudnnConvolutionDescriptor_t convDesc,
                                             cudnnConvolutionBwdFilterAlgo_t algo, void* workSpace,
                                             size_t workSpaceSizeInBytes, const void* beta,
                                             cudnnFilterDescriptor_t dwDesc, void* dw) {
  static const auto own = NEXT(cudnnConvolutionBackwardFilter);
  return convolve(own, handle, alpha, xDesc, x, dyDesc, dy, convDesc, algo, workSpace, workSpaceSizeInBytes,
                  beta, dwDesc, dw);
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void* alpha1, cudnnTensorDescriptor_t xDesc, const void* x,
    cudnnFilterDescriptor_t wDesc, const void* w, cudnnConvolutionDescriptor_t convDesc,
    cudnnConvolutionFwdAlgo_t algo, void* workSpace, size_t workSpaceSizeInBytes, const void* alpha2,
    cudnnTensorDescriptor_t zDesc, const void* z, cudnnTensorDescriptor_t biasDesc, const void* bias,
    cudnnActivationDescriptor_t activationDesc, cudnnTensorDescriptor_t yDesc, void* y) {
  static const auto own = NEXT(cudnnConvolutionBiasActivationForward);
  return convolve(own, handle, alpha1, xDesc, x, wDesc, w, convDesc, algo, workSpace, workSpaceSizeInBytes,
                  alpha2, zDesc, z, biasDesc, bias, activationDesc, yDesc, y);
}
