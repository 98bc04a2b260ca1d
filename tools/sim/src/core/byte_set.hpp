// A set of byte offsets, kept as disjoint ranges so that its cost does not depend on their length.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>

namespace sim {

class byte_set {
 public:
  void add(std::size_t begin, std::size_t end) {
    auto next = ranges_.upper_bound(begin);
    const bool joins = next != ranges_.begin() && std::prev(next)->second >= begin;
    const auto grown = joins ? std::prev(next) : ranges_.emplace_hint(next, begin, end);
    for (; next != ranges_.end() && next->first <= end; next = ranges_.erase(next)) {
      end = std::max(end, next->second);
    }
    grown->second = std::max(grown->second, end);
  }

  void remove(std::size_t begin, std::size_t end) {
    add(begin, end);  // Now one range holds it all, and only has to be cut.
    const auto whole = std::prev(ranges_.upper_bound(begin));
    if (whole->second > end) ranges_.emplace(end, whole->second);
    whole->second = begin;
    if (whole->first == begin) ranges_.erase(whole);
  }

  /// Calls `visit(begin, end)` for each part of the range that is not in the set.
  template <class Visit>
  void for_each_gap(std::size_t begin, std::size_t end, Visit visit) const {
    auto next = ranges_.upper_bound(begin);
    if (next != ranges_.begin()) begin = std::max(begin, std::prev(next)->second);
    for (; next != ranges_.end() && next->first < end; ++next) {
      visit(begin, next->first);
      begin = next->second;
    }
    if (begin < end) visit(begin, end);
  }

  [[nodiscard]] std::size_t missing(std::size_t begin, std::size_t end) const {
    std::size_t count = 0;
    for_each_gap(begin, end, [&](std::size_t from, std::size_t to) { count += to - from; });
    return count;
  }

 private:
  std::map<std::size_t, std::size_t> ranges_;
};

}  // namespace sim
