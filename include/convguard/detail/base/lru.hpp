// A bounded table that forgets its least recently used value.
#pragma once

#include <cstddef>
#include <list>
#include <utility>
#include <vector>

namespace convguard::detail {

/// Values are filed under a hash and told apart by a predicate, so each can hold its own key. Finding,
/// inserting and evicting take constant time. The hash chains run through the list's own nodes, which spares
/// a lookup the cache misses of a `std::unordered_map`.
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
    for (node* at = chain_of(hash); at != nullptr; at = at->next_in_chain) {
      if (at->hash != hash || !matches(at->value)) continue;
      newest_first_.splice(newest_first_.begin(), newest_first_, at->place);
      return &at->value;
    }
    return nullptr;
  }

  /// Evicts the least recently used value if the table is full.
  Value& insert(std::size_t hash, Value value) {
    if (2 * newest_first_.size() >= chains_.size()) {
      chains_ = std::vector<node*>(2 * chains_.size());
      for (auto each = newest_first_.rbegin(); each != newest_first_.rend(); ++each) link(*each);
    }
    newest_first_.push_front({hash, nullptr, {}, std::move(value)});
    newest_first_.front().place = newest_first_.begin();
    link(newest_first_.front());
    if (newest_first_.size() > capacity_) evict();
    return newest_first_.front().value;
  }

  void clear() {
    chains_.assign(chains_.size(), nullptr);
    newest_first_.clear();
  }

 private:
  struct node {
    std::size_t hash;
    node* next_in_chain;
    typename std::list<node>::iterator place;
    Value value;
  };

  node*& chain_of(std::size_t hash) { return chains_[hash & (chains_.size() - 1)]; }
  void link(node& added) { added.next_in_chain = std::exchange(chain_of(added.hash), &added); }

  void evict() {
    node** at = &chain_of(newest_first_.back().hash);
    while (*at != &newest_first_.back()) at = &(*at)->next_in_chain;
    *at = (*at)->next_in_chain;
    newest_first_.pop_back();
  }

  std::size_t capacity_;
  std::list<node> newest_first_;
  std::vector<node*> chains_ = std::vector<node*>(16);  // a power of two
};

}  // namespace convguard::detail
