// The figures of a card that bear on speed.
#pragma once

namespace convguard::detail {

/// Where a card does not tell a figure, that of a middling one stands in.
struct card_figures {
  int capability = 0;  ///< Such as 75 or 120.
  double multiprocessors = 40;
  double clock_hz = 1.5e9;
  double memory_clock_hz = 5e9;
  double bus_bits = 256;

  [[nodiscard]] double bytes_per_second() const { return 2 * memory_clock_hz * bus_bits / 8; }

  /// In CUDA's units. A value below 1 counts as not told.
  void take(double multiprocessor_count, double clock_khz, double memory_clock_khz, double bus_width) {
    if (multiprocessor_count >= 1) multiprocessors = multiprocessor_count;
    if (clock_khz >= 1) clock_hz = 1e3 * clock_khz;
    if (memory_clock_khz >= 1) memory_clock_hz = 1e3 * memory_clock_khz;
    if (bus_width >= 1) bus_bits = bus_width;
  }
};

}  // namespace convguard::detail
