// A map from problems that forgets the one used longest ago.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <unordered_map>
#include <utility>

#include <convguard/core/config.hpp>
#include <convguard/core/problem.hpp>

namespace convguard::detail {

/// Covers each field that can take many values. Equality settles the rest.
struct problem_hash {
  std::size_t operator()(const problem& p) const {
    const auto pack = [](const dims& d) {
      const auto at = [&d](std::size_t axis) { return static_cast<std::uint64_t>(d[axis]); };
      return at(0) + (at(1) << 13) + (at(2) << 26) + (at(3) << 38) + (at(4) << 50);
    };
    const geometry& g = p.geometry;
    auto sum = static_cast<std::uint64_t>(p.direction);
    const auto mix = [&sum](auto... values) { ((sum = sum * 0x9e3779b97f4a7c15 + values), ...); };
    mix(pack(p.x.shape), pack(p.w.shape), pack(p.x.strides), pack(p.w.strides), pack(p.y.strides));
    mix(pack(g.pad_begin), pack(g.pad_end), pack(g.strides), pack(g.dilations));
    mix(bits_of(p.alpha) << 1, bits_of(p.beta) << 1);  // without the sign, since 0 equals -0
    if (p.residual) mix(pack(p.residual->strides), bits_of(p.residual_scale) << 1);
    if (p.bias) mix(pack(p.bias->strides));
    sum = (sum ^ (sum >> 32)) * 0x9e3779b97f4a7c15;  // some standard libraries look only at the low bits
    return static_cast<std::size_t>(sum ^ (sum >> 32));
  }
};

template <class Value>
class lru {
 public:
  explicit lru(std::size_t capacity) : capacity_(capacity) {}
  lru(const lru&) = delete;
  lru& operator=(const lru&) = delete;

  Value* find(const problem& key) {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    newest_first_.splice(newest_first_.begin(), newest_first_, found->second.place);
    return &found->second.value;
  }

  /// For a key that it does not have. This may end another entry.
  CONVGUARD_COLD Value& insert(const problem& key, Value value) {
    if (entries_.size() >= capacity_ && !entries_.empty()) {
      entries_.erase(entries_.find(*newest_first_.back()));
      newest_first_.pop_back();
    }
    order newest(1);  // allocated first, so that running out of memory leaves both containers as they were
    auto& [stored_key, stored] = *entries_.emplace(key, entry{newest.begin(), std::move(value)}).first;
    newest.front() = &stored_key;
    newest_first_.splice(newest_first_.begin(), newest);
    return stored.value;
  }

  /// The entry for `key`, made if need be.
  CONVGUARD_COLD Value& operator[](const problem& key) {
    Value* const known = find(key);
    return known != nullptr ? *known : insert(key, {});
  }

 private:
  using order = std::list<const problem*>;
  struct entry {
    order::iterator place;
    Value value;
  };

  std::size_t capacity_;
  order newest_first_;
  std::unordered_map<problem, entry, problem_hash> entries_;
};

}  // namespace convguard::detail
