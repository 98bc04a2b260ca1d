// What the files of this program share.
// CMakeLists.txt says what may change here.
#pragma once

#include <convguard/convguard.hpp>

#include <catch2/catch_test_macros.hpp>

#include <algorithm>
#include <cmath>
#include <string>
#include <type_traits>
#include <vector>

namespace cg = convguard;
using floats = std::vector<float>;
using std::size_t, std::int64_t, std::string;

template <class T>
constexpr bool move_only = std::is_nothrow_move_constructible_v<T>&& std::is_nothrow_move_assignable_v<T> &&
                           !std::is_copy_constructible_v<T>;

template <class T, class Argument>
constexpr bool only_explicitly = std::is_constructible_v<T, Argument> && !std::is_convertible_v<Argument, T>;

inline bool holds(const cg::device_buffer& buffer, const floats& expected) {
  const floats found = buffer.download<float>();
  return std::equal(found.begin(), found.end(), expected.begin(), expected.end(),
                    [](float a, float b) { return std::abs(a - b) < 0.05F; });
}

/// The report of the `Error` that `call` must throw.
template <class Error, class Call>
cg::report thrown(Call call) {
  try {
    call();
  } catch (const Error& failure) {
    return failure.report();
  }
  FAIL("nothing was thrown");
  return {};
}

/// {1, 2, 3} and the filter {10, 1} give {12, 23}. The output starts as {1, 2}.
struct layer {
  cg::device_buffer input{floats{1, 2, 3}}, filter{floats{10, 1}}, output{floats{1, 2}};
  cg::tensor x{input.data<float>(), {1, 1, 1, 3}}, w{filter.data<float>(), {1, 1, 1, 2}},
      y{output.data<float>(), {1, 1, 1, 2}};
  cg::problem p = cg::problem::forward(x, w, y);
  cg::buffers at{input.data(), filter.data(), output.data()};
};
