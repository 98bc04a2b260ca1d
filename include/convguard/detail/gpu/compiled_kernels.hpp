// cuDNN's kernel caches, with which an engine that compiles at run time does so once for all sizes of a
// layer.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <convguard/detail/gpu/descriptor.hpp>
#include <convguard/detail/problem/canonical.hpp>
#include <convguard/detail/report/installation.hpp>

namespace convguard::detail {

/// cuDNN loads and unloads NVRTC whenever it considers such an engine. That takes 6 ms or more, unless
/// somebody else has it loaded.
inline void keep_nvrtc_loaded() {
  [[maybe_unused]] static const bool tried = [] {
    for (const facts::library& library : this_installation().known.cudnn.libraries) {
      if (contains(library.name, "nvrtc") && library.state == facts::library_state::ok)
        os::load_library(library.path);
    }
    return true;
  }();
}

/// cuDNN specialises its engines for grouped convolutions by size. The cache of 9.19 overlooks that, and
/// hands out the kernel of another size; that of 9.24 does not.
inline bool kernel_cache_is_sound(const problem& p, std::size_t cudnn_version) {
  return CUDNN_VERSION >= 90800 && cudnn_version >= (p.geometry.group_count > 1 ? 92400 : 90800);
}

/// cuDNN does not promise that a cache is thread-safe, so each context has its own.
class compiled_kernels {
 public:
  /// Finalizes `plan`, whose graph `operations` is `p` with dynamic shapes. Throws `call_failure`.
  CONVGUARD_COLD void finalize(descriptor& plan, [[maybe_unused]] const problem& p,
                               [[maybe_unused]] const std::shared_ptr<const descriptor>& operations,
                               [[maybe_unused]] std::shared_ptr<const void>& keepalive) {
    const std::lock_guard lock(mutex_);  // a planner may serve several threads
#if CUDNN_VERSION >= 90800
    const problem layer = without_sizes(p);
    std::size_t i = 0;
    while (i < caches_.size() && !(caches_[i]->layer == layer)) ++i;
    if (i == caches_.size()) {
      descriptor kernels(CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR);
      kernels.set(CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH, *operations).finalize();
      if (i == most_layers) caches_.erase(caches_.begin());
      caches_.push_back(std::make_shared<cache>(cache{layer, operations, std::move(kernels)}));
      i = caches_.size() - 1;
    }
    keepalive = caches_[i];
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, caches_[i]->kernels);
#endif
    plan.finalize();
  }

 private:
  static constexpr std::size_t most_layers = 512;

  struct cache {
    problem layer;
    std::shared_ptr<const descriptor> first_graph;
    descriptor kernels;
  };

  /// A kernel may be specialised for all that this keeps, which includes the axes of length 1.
  static problem without_sizes(problem p) {
    for (const role r : all_roles) {
      tensor_desc* t = find_tensor(p, r);
      if (t == nullptr || r == role::w) continue;
      for (std::size_t axis = 0; axis < t->shape.size(); ++axis) {
        if (axis != 1) t->shape[axis] = t->shape[axis] > 1 ? 2 : 1;
        // Of a stride, whether it is 1, or else how well it keeps rows aligned.
        t->strides[axis] =
            t->strides[axis] == 1
                ? 0
                : alignment_of(static_cast<std::uint64_t>(t->strides[axis]) * size_of(t->type));
      }
    }
    return p;
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<const cache>> caches_;
};

}  // namespace convguard::detail
