// A problem's tensors on the device, filled with random values, and the check of its result.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <convguard/resources.hpp>

namespace convguard::cli {

struct comparison {
  std::int64_t checked = 0;  // of `elements`; all of them are searched for NaN and infinity
  std::int64_t elements = 0;
  std::optional<std::string> mismatch;
  double share_of_tolerance = 0;  // of the worst element
};

std::size_t bytes_of_tensors(const problem& valid);

// Throws unless device memory holds data, which it does not in a dry run on the simulator.
void require_real_memory();

// Each input repeats a short random pattern, so that tensors of any size need little host memory.
// All copies go through the default stream.
class operands {
 public:
  operands(const problem& valid, std::uint64_t seed);

  [[nodiscard]] buffers addresses() const;

  // Fills an output that is not an input with NaN, so that what an earlier run left cannot pass for a result.
  void spoil_output();
  // Whether nothing has written to the output since.
  [[nodiscard]] bool output_is_spoiled() const;

  // Holds all the tensors in host memory, and spends about `products` multiplications.
  /// A `plan_info` does not tell FFT from Winograd, so it gets the wider tolerance unless `is_fft`.
  [[nodiscard]] comparison compare_with_reference(const plan_info& served_by, std::int64_t products = 1 << 24,
                                                  bool is_fft = false) const;

 private:
  using bytes = std::vector<std::byte>;

  [[nodiscard]] const device_buffer& output() const;

  problem problem_;
  std::array<device_buffer, detail::all_roles.size()> device_;
  std::array<bytes, detail::all_roles.size()> patterns_;  // empty for what is not read
};

}  // namespace convguard::cli
