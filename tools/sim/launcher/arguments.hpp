// The small languages of the launcher's options. Each parser throws std::invalid_argument.
#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "setup/calls.hpp"
#include "setup/setup.hpp"
#include "tables.hpp"

namespace sim {

template <class Number>
std::optional<Number> parse_positive(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || number <= 0) return std::nullopt;
  return number;
}

/// "613MiB", "1.5G" or "4096". Every unit is a power of 1,024.
inline std::size_t parse_size(const std::string& text) {
  char* end = nullptr;
  double bytes = std::strtod(text.c_str(), &end);
  std::string unit;
  for (const char letter : std::string_view{end}) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  const auto power = unit.empty() ? std::string_view::npos : std::string_view{"kmgt"}.find(unit[0]);
  if (power != std::string_view::npos) {
    bytes *= static_cast<double>(std::size_t{1024} << (10 * power));
    unit.erase(0, unit == std::string{unit[0]} + "ib" ? 2 : 1);
  }
  if (end == text.c_str() || !(bytes >= 0 && bytes < 0x1p62) || !(unit.empty() || unit == "b")) {
    throw std::invalid_argument("'" + text + "' is not a size such as 613MiB or 2GiB");
  }
  return static_cast<std::size_t>(bytes);
}

inline holder parse_holder(const std::string& text) {
  const auto name = text.find(':');
  const auto size = text.rfind(':');
  const auto pid = parse_positive<unsigned>(text.substr(0, name));
  if (name == size || !pid) throw std::invalid_argument("--holder takes PID:NAME:SIZE, not '" + text + "'");
  return {*pid, text.substr(name + 1, size - name - 1), parse_size(text.substr(size + 1))};
}

inline int parse_status(const std::string& text, const call_info& target) {
  const auto number = parse_positive<int>(text);
  const auto search = [&](const auto& statuses) {
    for (const auto& known : statuses) {
      if (known.number != 0 && (text == known.name || number == known.number)) return known.number;
    }
    throw std::invalid_argument("'" + text + "' is no failure that " + target.name + " returns; try " +
                                (target.cudnn ? "CUDNN_STATUS_INTERNAL_ERROR" : "cudaErrorMemoryAllocation"));
  };
  return target.cudnn ? search(cudnn_statuses) : search(runtime_statuses);
}

inline named_failure parse_failure(const std::string& text) {
  const auto equals = text.find('=');
  if (equals == std::string::npos) {
    throw std::invalid_argument("--fail takes CALL=STATUS[@NTH], not '" + text + "'");
  }
  named_failure failure{text.substr(0, equals), 0, always};
  const auto target = find_call(failure.call);
  if (!target) {
    throw std::invalid_argument("'" + failure.call +
                                "' is no simulated call, such as cudaMalloc or cudnnCreate");
  }
  const auto at = text.find('@', equals);
  failure.status = parse_status(text.substr(equals + 1, at - equals - 1), info(*target));
  if (at != std::string::npos) {
    const auto occasion = parse_positive<std::uint64_t>(text.substr(at + 1));
    if (!occasion) throw std::invalid_argument("in '" + text + "', NTH must be a whole number from 1");
    failure.when = nth(*occasion);
  }
  return failure;
}

inline void parse_driver(const std::string& text, machine& setup) {
  const std::pair<const char*, driver_state> states[] = {
      {"none", driver_state::none}, {"stub", driver_state::stub}, {"mismatch", driver_state::mismatch}};
  for (const auto& [name, state] : states) {
    if (text == name) {
      setup.driver = state;
      return;
    }
  }
  const auto dot = text.find('.');
  const auto minor_text = dot == std::string::npos ? "0" : text.substr(dot + 1);
  const auto major = parse_positive<int>(text.substr(0, dot));
  const auto minor = minor_text == "0" ? 0 : parse_positive<int>(minor_text);
  if (!major || !minor || *major > 99 || *minor > 99) {
    throw std::invalid_argument("--driver takes none, stub, mismatch or a CUDA version such as 12.4, not '" +
                                text + "'");
  }
  setup.driver_cuda = *major * 1000 + *minor * 10;
}

}  // namespace sim
