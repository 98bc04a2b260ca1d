// A bounded table that forgets its least recently used value.
#pragma once

#include <cstddef>
#include <list>
#include <unordered_map>
#include <utility>

namespace convguard::detail {

/// Values are filed under a hash and told apart by a predicate, so each can hold its own key. Finding,
/// inserting and evicting take constant time.
template <class Value>
class lru {
 public:
  explicit lru(std::size_t capacity) : capacity_(capacity) {}
  lru(const lru&) = delete;
  lru& operator=(const lru&) = delete;
  ~lru() = default;

  /// Null if no value with this hash matches. One that does becomes the most recently used.
  template <class Matches>
  Value* find(std::size_t hash, Matches matches) {
    for (auto [at, end] = index_.equal_range(hash); at != end; ++at) {
      if (!matches(at->second->value)) continue;
      newest_first_.splice(newest_first_.begin(), newest_first_, at->second);
      return &at->second->value;
    }
    return nullptr;
  }

  /// Evicts the least recently used value if the table is full.
  Value& insert(std::size_t hash, Value value) {
    std::list<node> added;
    added.push_back({hash, std::move(value)});
    index_.emplace(hash, added.begin());
    newest_first_.splice(newest_first_.begin(), added);
    if (newest_first_.size() > capacity_) evict();
    return newest_first_.front().value;
  }

  void clear() {
    index_.clear();
    newest_first_.clear();
  }

 private:
  struct node {
    std::size_t hash;
    Value value;
  };

  void evict() {
    auto at = index_.equal_range(newest_first_.back().hash).first;
    while (&*at->second != &newest_first_.back()) ++at;
    index_.erase(at);
    newest_first_.pop_back();
  }

  std::size_t capacity_;
  std::list<node> newest_first_;
  std::unordered_multimap<std::size_t, typename std::list<node>::iterator> index_;
};

}  // namespace convguard::detail
