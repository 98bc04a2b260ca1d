// A descriptor of cuDNN's backend API, with attributes typed by their C++ type.
#pragma once

#include <cstddef>
#include <cstdint>

#include <convguard/core/dims.hpp>
#include <convguard/core/dtype.hpp>
#include <convguard/detail/gpu/cudnn_status.hpp>
#include <convguard/detail/gpu/owner.hpp>

namespace convguard::detail {

inline cudnnDataType_t to_cudnn(dtype type) { return static_cast<cudnnDataType_t>(row_of(type).cudnn_code); }

// clang-format off
constexpr auto attribute_type(const bool* /*unused*/) { return CUDNN_TYPE_BOOLEAN; }
constexpr auto attribute_type(const char* /*unused*/) { return CUDNN_TYPE_CHAR; }
constexpr auto attribute_type(const float* /*unused*/) { return CUDNN_TYPE_FLOAT; }
constexpr auto attribute_type(const double* /*unused*/) { return CUDNN_TYPE_DOUBLE; }
constexpr auto attribute_type(const std::int64_t* /*unused*/) { return CUDNN_TYPE_INT64; }
constexpr auto attribute_type(void* const* /*unused*/) { return CUDNN_TYPE_VOID_PTR; }
constexpr auto attribute_type(const cudnnHandle_t* /*unused*/) { return CUDNN_TYPE_HANDLE; }
constexpr auto attribute_type(const cudnnDataType_t* /*unused*/) { return CUDNN_TYPE_DATA_TYPE; }
constexpr auto attribute_type(const cudnnConvolutionMode_t* /*unused*/) { return CUDNN_TYPE_CONVOLUTION_MODE; }
constexpr auto attribute_type(const cudnnPointwiseMode_t* /*unused*/) { return CUDNN_TYPE_POINTWISE_MODE; }
constexpr auto attribute_type(const cudnnBackendHeurMode_t* /*unused*/) { return CUDNN_TYPE_HEUR_MODE; }
// clang-format on

inline void destroy_descriptor(cudnnBackendDescriptor_t raw) noexcept { cudnnBackendDestroyDescriptor(raw); }

/// Every call throws `call_failure` when cuDNN says no.
class descriptor {
 public:
  using attribute = cudnnBackendAttributeName_t;

  descriptor() = default;
  explicit descriptor(cudnnBackendDescriptorType_t type) : owner_(create(type)) {}
  descriptor(borrow_t /*unused*/, cudnnBackendDescriptor_t borrowed) : owner_(borrow, borrowed) {}

  [[nodiscard]] cudnnBackendDescriptor_t get() const noexcept { return owner_.get(); }

  /// A new descriptor in place of this one, in a process that is known to be neither forked nor exiting.
  void renew(cudnnBackendDescriptorType_t type) { owner_.replace(create(type)); }

  descriptor& set_raw(attribute name, cudnnBackendAttributeType_t type, std::size_t count,
                      const void* values) {
    check_cudnn(cudnnBackendSetAttribute(get(), name, type, static_cast<std::int64_t>(count), values),
                "cudnnBackendSetAttribute");
    return *this;
  }
  template <class T>
  descriptor& set(attribute name, const T* values, std::size_t count) {
    return set_raw(name, attribute_type(values), count, values);
  }
  template <class T>
  descriptor& set(attribute name, const T& value) {
    return set(name, &value, 1);
  }
  descriptor& set(attribute name, const dims& values) { return set(name, values.begin(), values.size()); }
  descriptor& set(attribute name, const descriptor& other) {
    cudnnBackendDescriptor_t raw = other.get();
    return set_raw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &raw);
  }

  void finalize() const { check_cudnn(cudnnBackendFinalize(get()), "cudnnBackendFinalize"); }

  /// Fills up to `room` values and returns cuDNN's count; with no room, that is how many there are.
  std::size_t read_raw(attribute name, cudnnBackendAttributeType_t type, std::size_t room,
                       void* values) const {
    std::int64_t count = 0;
    check_cudnn(cudnnBackendGetAttribute(get(), name, type, static_cast<std::int64_t>(room), &count, values),
                "cudnnBackendGetAttribute");
    return static_cast<std::size_t>(count);
  }
  template <class T>
  [[nodiscard]] T read(attribute name) const {
    T value{};
    read_raw(name, attribute_type(&value), 1, &value);
    return value;
  }

 private:
  static cudnnBackendDescriptor_t create(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t raw = nullptr;
    check_cudnn(cudnnBackendCreateDescriptor(type, &raw), "cudnnBackendCreateDescriptor");
    return raw;
  }

  owner<cudnnBackendDescriptor_t, destroy_descriptor, process_origin> owner_;
};

}  // namespace convguard::detail
