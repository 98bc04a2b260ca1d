// Small helpers for lists.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace doctor {

template <class Range, class Predicate>
bool any(const Range& range, Predicate holds) {
  return std::any_of(range.begin(), range.end(), holds);
}

template <class Range, class T>
bool has(const Range& range, const T& value) {
  return std::find(range.begin(), range.end(), value) != range.end();
}

template <class T>
void extend(std::vector<T>& list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

inline void add_once(std::vector<std::string>& list, std::string_view value) {
  if (!has(list, value)) list.emplace_back(value);
}

inline std::string joined(const std::vector<std::string>& list, std::string_view separator) {
  std::string text;
  for (const std::string& each : list) text.append(&each == list.data() ? "" : separator).append(each);
  return text;
}

}  // namespace doctor
