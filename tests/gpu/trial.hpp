// A convolution on random data, and a look at its result.
#pragma once

#include <catch2/catch_test_macros.hpp>
#include <convguard_sim/control.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <convguard/convguard.hpp>
#include <convguard/detail/verify/compare.hpp>

namespace card {

namespace cg = convguard;

/// With a square filter, padded to keep the size.
inline cg::problem layer(cg::dtype type, cg::layout order, const cg::dims& input, std::int64_t filters,
                         std::int64_t size = 3) {
  const cg::dims filter{filters, input[1], size, size};
  const auto g = cg::geometry{}.padding(size / 2);
  return cg::problem::forward({type, input, order}, {type, filter, order},
                              {type, cg::output_shape(input, filter, g), order}, g);
}

class trial {
 public:
  explicit trial(const cg::problem& p) : p_(p) {
    for (std::size_t i = 0; i < device_.size(); ++i) device_[i] = cg::device_buffer(tensor(i).span_bytes());
    refill();
  }

  /// New values in all three tensors, so that an earlier result is now wrong.
  void refill() {
    std::uniform_real_distribution<double> value(-1, 1);
    for (std::size_t i = 0; i < device_.size(); ++i) {
      const cg::dtype type = tensor(i).type;
      host_[i].resize(device_[i].bytes());
      const auto count = static_cast<std::int64_t>(host_[i].size() / cg::size_of(type));
      for (std::int64_t at = 0; at < count; ++at)
        cg::detail::store(type, host_[i].data(), at, value(random_));
      device_[i].upload(host_[i]);
    }
  }

  [[nodiscard]] cg::buffers at() const { return {device_[0].data(), device_[1].data(), device_[2].data()}; }

  /// What is wrong with the output, within the error of the least exact engine.
  [[nodiscard]] std::optional<std::string> mismatch() {
    const std::vector<char> result =
        device_[cg::detail::index(cg::detail::output_role(p_.direction))].download<char>();
    const cg::detail::addresses before{host_[0].data(), host_[1].data(), host_[2].data()};
    return cg::detail::find_mismatch(p_, before, result.data(), {true, true, false, true}, 1 << 19);
  }

  void check() {
    const std::optional<std::string> wrong = mismatch();
    INFO(wrong.value_or(""));
    CHECK_FALSE(wrong.has_value());
  }

 private:
  [[nodiscard]] const cg::tensor_desc& tensor(std::size_t i) const {
    return i == 0 ? p_.x : i == 1 ? p_.w : p_.y;
  }

  cg::problem p_;
  std::array<cg::device_buffer, 3> device_;
  std::array<std::vector<char>, 3> host_;
  std::mt19937 random_{1};
};

}  // namespace card
