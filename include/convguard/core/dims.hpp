// A short list of extents, strides or paddings that needs no heap.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string>
#include <vector>

#include <convguard/core/config.hpp>

namespace convguard {

/// Holds up to five values. A longer list keeps its size, so that validation can name the mistake.
class dims {
 public:
  static constexpr std::size_t capacity = 5;

  /// An empty list.
  dims() = default;
  /// A list of these values.
  dims(std::initializer_list<std::int64_t> values) : dims(from(values.begin(), values.size())) {}
  /// The same from a vector of any integer type.
  template <class Integer>
  dims(const std::vector<Integer>& values) : dims(from(values.data(), values.size())) {}

  /// From an array of any integer type.
  template <class Integer>
  static dims from(const Integer* values, std::size_t count) {
    dims result;
    for (std::size_t i = 0; i < count; ++i) result.push_back(static_cast<std::int64_t>(values[i]));
    return result;
  }

  /// Appends a value.
  void push_back(std::int64_t value) {
    if (size_ < capacity) values_[size_] = value;
    ++size_;
  }

  /// How many values it was given.
  [[nodiscard]] std::size_t size() const { return size_; }
  /// Whether it has none.
  [[nodiscard]] bool empty() const { return size_ == 0; }
  /// The first value.
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  /// Past the last value that it holds.
  [[nodiscard]] const std::int64_t* end() const { return begin() + (size_ < capacity ? size_ : capacity); }
  /// The value for an axis below `capacity`.
  std::int64_t operator[](std::size_t axis) const { return values_[axis]; }
  std::int64_t& operator[](std::size_t axis) { return values_[axis]; }

  /// The number of elements of a tensor with these extents.
  [[nodiscard]] std::int64_t product() const {
    std::uint64_t result = 1;  // unsigned, since unvalidated extents may overflow
    for (const std::int64_t value : *this) result *= static_cast<std::uint64_t>(value);
    return static_cast<std::int64_t>(result);
  }

  /// Whether both hold the same values.
  friend bool operator==(const dims& a, const dims& b) { return std::memcmp(&a, &b, sizeof(dims)) == 0; }
  friend bool operator!=(const dims& a, const dims& b) { return !(a == b); }

 private:
  std::array<std::int64_t, capacity> values_{};
  std::size_t size_ = 0;
};

/// Such as "32x64x56x56".
inline std::string to_string(const dims& values) {
  std::string out;
  for (const std::int64_t value : values) out += (out.empty() ? "" : "x") + std::to_string(value);
  return out;
}

}  // namespace convguard
