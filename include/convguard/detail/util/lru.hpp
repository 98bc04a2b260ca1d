// A map from problems that forgets the one used longest ago.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <unordered_map>
#include <utility>
#include <vector>

#include <convguard/core/config.hpp>
#include <convguard/core/problem.hpp>

namespace convguard::detail {

inline std::uint64_t packed(const dims& d) {
  const auto at = [&d](std::size_t axis) { return static_cast<std::uint64_t>(d[axis]); };
  return at(0) + (at(1) << 13) + (at(2) << 26) + (at(3) << 38) + (at(4) << 50);
}

/// Covers each field that can take many values. Equality settles the rest.
struct problem_hash {
  std::size_t operator()(const problem& p) const {
    const geometry& g = p.geometry;
    auto sum = static_cast<std::uint64_t>(p.direction);
    const auto mix = [&sum](auto... values) { ((sum = sum * 0x9e3779b97f4a7c15 + values), ...); };
    mix(packed(p.x.shape), packed(p.w.shape), packed(p.x.strides), packed(p.w.strides), packed(p.y.strides));
    mix(packed(g.pad_begin), packed(g.pad_end), packed(g.strides), packed(g.dilations));
    mix(bits_of(p.alpha) << 1, bits_of(p.beta) << 1);  // without the sign, since 0 equals -0
    if (p.residual) mix(packed(p.residual->strides), bits_of(p.residual_scale) << 1);
    if (p.activation != activation::none) mix(bits_of(p.activation_parameter) << 1);
    if (p.bias) mix(packed(p.bias->strides));
    sum = (sum ^ (sum >> 32)) * 0x9e3779b97f4a7c15;  // some standard libraries look only at the low bits
    return static_cast<std::size_t>(sum ^ (sum >> 32));
  }
};

/// A hit stamps its entry, and prefetches the one that followed it last time. The scan for the oldest is left
/// to a miss, which builds a plan anyway. With a plain list and map, a one-line call among 1,000 shapes takes
/// more than twice as long.
template <class Value>
class lru {
 public:
  explicit lru(std::size_t capacity) : capacity_(capacity) {
    std::size_t count = 16;
    while (count < 65536 && count / 16 < capacity) count *= 2;
    shortcuts_.resize(count);
  }
  lru(const lru&) = delete;
  lru& operator=(const lru&) = delete;
  ~lru() = default;

  Value* find(const problem& key) {
    node* found = latest_ != nullptr ? latest_->second.follower : nullptr;
    if (found == nullptr || !(found->first == key)) found = look_up(key);
    if (found == nullptr) return nullptr;
    if (latest_ != nullptr) latest_->second.follower = found;
    latest_ = found;
    found->second.used = ++clock_;
    if (found->second.follower != nullptr) prefetch(found->second.follower);
    return &found->second.value;
  }

  /// The entry for `key`, made if need be.
  CONVGUARD_COLD Value& operator[](const problem& key) {
    Value* const known = find(key);
    return known != nullptr ? *known : insert(key, {});
  }

  /// For a key that it does not have. This may end another entry.
  CONVGUARD_COLD Value& insert(const problem& key, Value value) {
    if (!entries_.empty() && entries_.size() >= capacity_) {
      auto oldest = entries_.begin();
      for (auto it = oldest; it != entries_.end(); ++it) {
        if (it->second.used < oldest->second.used) oldest = it;
      }
      shortcut_for(oldest->first) = nullptr;
      for (node& each : entries_) {
        if (each.second.follower == &*oldest) each.second.follower = nullptr;
      }
      latest_ = nullptr;
      entries_.erase(oldest);
    }
    return entries_.emplace(key, entry{++clock_, nullptr, std::move(value)}).first->second.value;
  }

 private:
  struct entry;
  using node = std::pair<const problem, entry>;

  struct entry {
    std::uint64_t used = 0;
    node* follower = nullptr;  ///< What was looked for next, last time. A network's layers keep their order.
    Value value;
  };

  node* look_up(const problem& key) {
    node*& shortcut = shortcut_for(key);
    if (shortcut != nullptr) prefetch(shortcut);
    if (shortcut != nullptr && shortcut->first == key) return shortcut;
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : shortcut = &*found;
  }

  /// By the shapes alone, which is quick. Problems that differ in something else are left to the map.
  node*& shortcut_for(const problem& key) {
    const std::uint64_t sum =
        packed(key.x.shape) * 0x9e3779b97f4a7c15 + packed(key.w.shape) * 0xc2b2ae3d27d4eb4f +
        packed(key.y.strides) * 0x165667b19e3779f9 + static_cast<std::uint64_t>(key.direction);
    return shortcuts_[(sum ^ (sum >> 32)) & (shortcuts_.size() - 1)];
  }

  static void prefetch([[maybe_unused]] const node* found) {
#if defined(__GNUC__)
    for (std::size_t i = 0; i < sizeof(node); i += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(found) + i);
#endif
  }

  /// Among many shapes a hit is all cache misses. These skip the map's two, and let the rest overlap.
  std::vector<node*> shortcuts_;
  node* latest_ = nullptr;
  std::size_t capacity_;
  std::uint64_t clock_ = 0;
  /// Keeps the entries together. Between cuDNN's plans on the heap, each would lie on a page of its own.
  std::pmr::unsynchronized_pool_resource pool_;
  std::pmr::unordered_map<problem, entry, problem_hash> entries_{&pool_};
};

}  // namespace convguard::detail
