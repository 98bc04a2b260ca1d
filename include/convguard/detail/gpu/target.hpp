// What plans are made for: a live handle, or the description of a card that need not be there.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include <convguard/detail/gpu/card_figures.hpp>
#include <convguard/detail/gpu/compiled_kernels.hpp>

namespace convguard::detail {

inline constexpr std::size_t first_version_with_descriptions = 90800;

class target {
 public:
  target() = default;
  /// For plans that call no cuDNN.
  explicit target(const card_figures& gpu) : card_(gpu) {}
  target(cudnnHandle_t live, const card_figures& gpu)
      : handle_(live),
        card_(gpu),
        version_(cudnnGetVersion()),
        kernels_(std::make_unique<compiled_kernels>()) {}

  /// Needs `first_version_with_descriptions`, in the header and in the library.
  target([[maybe_unused]] std::string_view json, const card_figures& gpu) : target(nullptr, gpu) {
#if CUDNN_VERSION >= 90800
    const std::string text(json);
    description_ = descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    description_.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, text.c_str(), text.size()).finalize();
#endif
  }

  [[nodiscard]] const card_figures& card() const { return card_; }
  [[nodiscard]] int capability() const { return card_.capability; }
  [[nodiscard]] compiled_kernels& kernels() const { return *kernels_; }
  [[nodiscard]] std::size_t cudnn_version() const { return version_; }

  enum class stage { graph, heuristics, engine, plan };

  /// Tells a descriptor about the device, in whichever way its kind takes.
  descriptor& attach(descriptor& d, stage kind) const {
    if (handle_ != nullptr) {
      if (kind == stage::graph) d.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle_);
      if (kind == stage::plan) d.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle_);
      return d;
    }
#if CUDNN_VERSION >= 90800
    if (kind == stage::heuristics) d.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, description_);
    if (kind == stage::engine) d.set(CUDNN_ATTR_ENGINE_DEVICEPROP, description_);
    if (kind == stage::plan) d.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, description_);
#endif
    return d;
  }

 private:
  cudnnHandle_t handle_ = nullptr;
  descriptor description_;
  card_figures card_;
  std::size_t version_ = 0;
  std::unique_ptr<compiled_kernels> kernels_;
};

}  // namespace convguard::detail
