// What the launcher tells the simulator, and the checks that both apply to it.
#pragma once

#include <convguard_sim/control.hpp>

#include <map>
#include <string>
#include <vector>

namespace sim {

inline constexpr const char* options_variable = "CONVGUARD_SIM";
inline constexpr int max_devices = 16;
inline constexpr int fault_exit_status = 70;

struct card {
  std::string description;  ///< The JSON that cuDNN plans from.
  std::string name;
  int compute_capability = 0;  ///< 90 for 9.0.
  std::size_t total_bytes = 0;
  std::map<int, int> attributes;
};

struct named_failure {
  std::string call;
  int status = 0;
  occasions when;
};

struct options {
  machine setup;
  std::vector<named_failure> failures;
  std::vector<std::int64_t> wrong_engines = {}, failing_engines = {};
  bool shows_launches = false;
};

// All of these throw std::invalid_argument with a message for the user.

card load_card(const std::string& name_or_path);
bool is_built_in_card(const std::string& name);
/// Of those that the built-in descriptions have, as a list for a message.
std::string fields_missing_from(const card& gpu);
void validate(const machine& setup, const card& gpu);
void validate(const std::vector<holder>& holders, int devices, const card& gpu);

std::string encode(const options& chosen);
options decode(const std::string& text);

/// The release of the simulated libcuda, such as "580.65.06".
std::string driver_release(const machine& setup);

}  // namespace sim
