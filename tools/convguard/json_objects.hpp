// Finds the JSON objects in a file that may also hold other text. Time is linear in the file's size, and
// memory does not grow with it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace convguard::cli {

constexpr std::size_t deepest_json = 64;
constexpr std::size_t longest_json_line = std::size_t{4} << 20;  // also bounds an object of several lines

enum class unreadable { not_json, too_deep, too_long };

struct json_handlers {
  std::function<void(std::size_t line, const nlohmann::json& object)> on_object;
  std::function<void(std::size_t line, std::string_view text, unreadable why)> on_other_text;
};

// An object may be indented over several lines, stand in a list, or follow a prefix such as mpirun's rank.
// Where none can be read, reading goes on at the next line. Throws shapes_error if the file cannot be read.
void read_json_objects(const std::string& file, const json_handlers& handlers);

}  // namespace convguard::cli
