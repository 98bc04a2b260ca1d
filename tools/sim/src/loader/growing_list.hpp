// A list that needs no lock and is never freed. The loader may call in at any time: from a constructor, while
// it holds its own lock, or from a destructor.
#pragma once

#include <atomic>
#include <utility>

namespace sim {

template <class Item>
class growing_list {
 public:
  void add(Item item) {
    auto* const made = new node{std::move(item), newest_};
    while (!newest_.compare_exchange_weak(made->earlier, made)) {
    }
  }

  /// The newest item that passes, or null.
  template <class Test>
  const Item* find(Test passes) const {
    for (const node* each = newest_; each != nullptr; each = each->earlier) {
      if (passes(each->item)) return &each->item;
    }
    return nullptr;
  }

 private:
  struct node {
    Item item;
    const node* earlier;
  };
  std::atomic<const node*> newest_{nullptr};
};

}  // namespace sim
