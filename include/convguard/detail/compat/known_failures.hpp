// The legacy calls that have failed, by value. Programs rewrite and recreate their descriptors, so addresses
// are no key.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include <convguard/detail/compat/translate.hpp>
#include <convguard/detail/gpu/origin.hpp>
#include <convguard/detail/problem/canonical.hpp>
#include <convguard/detail/problem/problem_map.hpp>

namespace convguard::detail {

/// One flag for each hash of what a call shows without reading a descriptor. While its flag is clear, a call
/// has never failed.
inline std::array<std::atomic<bool>, 1024> failure_flags{};

inline std::atomic<bool>& failure_flag(const legacy_call& call) noexcept {
  const std::uint64_t kind = call.fused ? 3 : static_cast<std::uint64_t>(call.layer.way);
  const std::uint64_t bits =
      (call.workspace_bytes * 16 + static_cast<std::uint64_t>(call.algorithm)) * 4 + kind;
  return failure_flags[(bits * 0x9e3779b97f4a7c15) >> 54];
}

/// The hash of the layer whose workspace was last asked for, with a bit for each algorithm in its low byte. A
/// convolution clears it.
inline std::atomic<std::size_t> latest_queries{0};

/// What is known of a call.
struct verdict {
  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;  ///< What cuDNN answered.
  bool has_run = false;                         ///< On the ladder, so `needs_room` is known.
  bool needs_room = false;                      ///< No plan fits the modest workspace.
  bool is_wrong = false;                        ///< cuDNN's result is, so it never gets the call again.
  bool verified = false;                        ///< cuDNN's result was right.
  std::size_t answered_bytes = 0;               ///< For a query: the size that the program was given.
};

/// Thread-safe and bounded: what was used longest ago is forgotten, and would be found out again.
class known_failures {
 public:
  /// Never destroyed, so that the caller's static destructors can still call.
  static known_failures& all() {
    static auto* const table = new known_failures(true);
    return *table;
  }

  /// A second table, of the calls that were watched. It tells apart those that read their output.
  static known_failures& watched() {
    static auto* const table = new known_failures(false);
    return *table;
  }

  /// A third, of the workspace sizes that queries have judged.
  static known_failures& sized() {
    static auto* const table = new known_failures(false);
    return *table;
  }

  /// A child must not take a lock that a thread of its parent may have held.
  [[nodiscard]] bool inherited() const { return origin_.forked(); }

  std::optional<verdict> find(const legacy_call& call, const translation& read) {
    const circumstances wanted(call, read, of_failures_);
    const std::lock_guard lock(mutex_);
    if (const std::vector<entry>* entries = layers_.find(layer_of(read.what))) {
      for (const entry& e : *entries) {
        if (e.when == wanted) return e.outcome;
      }
    }
    return std::nullopt;
  }

  /// With no outcome, the call is forgotten.
  void set(const legacy_call& call, const translation& read, std::optional<verdict> outcome) {
    const circumstances when(call, read, of_failures_);
    const std::lock_guard lock(mutex_);
    std::vector<entry>& entries = layers_[layer_of(read.what)];
    const auto same = [&](const entry& e) { return e.when == when; };
    entries.erase(std::remove_if(entries.begin(), entries.end(), same), entries.end());
    if (!outcome) return;
    if (entries.size() == most_per_layer) entries.erase(entries.begin());
    entries.push_back({when, *outcome});
    if (of_failures_) failure_flag(call).store(true, std::memory_order_relaxed);
  }

 private:
  explicit known_failures(bool of_failures) : of_failures_(of_failures) {}

  static constexpr std::size_t most_layers = 4096;
  static constexpr std::size_t most_per_layer = 64;

  struct circumstances {
    /// An engine that has failed is avoided whatever its knobs.
    circumstances(const legacy_call& call, const translation& read, bool any_knobs)
        : device(current_device()),
          algorithm(call.is_of_graph_api ? -1 - call.algorithm : call.algorithm),
          math(read.math),
          workspace_bytes(any_knobs && call.is_of_graph_api ? 0 : call.workspace_bytes),
          configuration(any_knobs ? 0 : read.configuration) {}

    bool operator==(const circumstances& other) const {
      return device == other.device && algorithm == other.algorithm && math == other.math &&
             workspace_bytes == other.workspace_bytes && configuration == other.configuration;
    }

    int device;
    int algorithm;
    cudnnMathType_t math;
    std::size_t workspace_bytes;
    std::size_t configuration;
  };

  struct entry {
    circumstances when;
    verdict outcome;
  };

  /// Without the scales: what has failed with beta = 0 must not get to spoil an output with beta = 1.
  [[nodiscard]] problem layer_of(problem p) const {
    if (!of_failures_) return with_typical_scales(p);
    p.alpha = p.residual_scale = 1;
    p.beta = 0;
    p.residual.reset();
    p.residual_is_output = false;
    return p;
  }

  bool of_failures_;
  process_origin origin_;
  std::mutex mutex_;
  problem_map<std::vector<entry>> layers_{most_layers};
};

}  // namespace convguard::detail
