#include "shapes_header.hpp"

#include "shapes.hpp"

#include <set>

namespace convguard::cli {
namespace {

constexpr std::array<const char*, 4> per_axis_settings{"pad", "pad_end", "stride", "dilation"};

// "Pad H", "pad-h" and "padH" are all "padh".
std::string squeezed(std::string_view title) {
  std::string key;
  for (const char c : title) {
    if (std::string_view(" _-.\t\n").find(c) == std::string_view::npos) key += c;
  }
  return table::lower_case(key);
}

// Every accepted spelling of a shape's column, squeezed, with the column that it stands for.
const std::map<std::string, std::string>& spellings() {
  static const auto all = [] {
    std::map<std::string, std::string> names{
        {"batch", "n"},  {"batchsize", "n"}, {"inchannels", "c"}, {"outchannels", "k"}, {"depth", "d"},
        {"height", "h"}, {"width", "w"},     {"group", "groups"}, {"padding", "pad"},   {"layer", "name"}};
    const auto add = [&](const std::string& name) { names.emplace(squeezed(name), name); };
    for (const char* name : {"name", "set", "n", "c", "k", "groups", "spatial_dims", "symmetric"}) add(name);
    for (const char* setting : per_axis_settings) add(setting);
    for (const axis_names& axis : spatial_axes) {
      const std::string suffix = std::string("_") + axis.input;
      add(axis.input);
      add(axis.filter);
      add("out" + suffix);
      for (const char* setting : per_axis_settings) add(setting + suffix);
      names.emplace(squeezed("padding" + suffix), "pad" + suffix);
    }
    return names;
  }();
  return all;
}

// The column that a squeezed title stands for, if any.
std::optional<std::string> column_named(const std::string& key) {
  if (const auto known = spellings().find(key); known != spellings().end()) return known->second;
  for (const layer_setting& setting : layer_settings()) {
    if (key == squeezed(setting.name)) return setting.name;
  }
  if (key == "dtype") return "type";
  if (key == "outputpadding") return "output-pad";
  return std::nullopt;
}

bool is_remark(const std::string& key) {
  static const std::set<std::string> remarks{"comment", "comments", "description", "id",    "index",
                                             "model",   "network",  "note",        "notes", "remark",
                                             "remarks", "source",   "unnamed:0"};
  return key.empty() || key[0] == '#' || remarks.count(key) != 0;
}

}  // namespace

bool shapes_header::resembles(const table::record& row) {
  std::set<std::string> known;
  for (const std::string& cell : row.cells) {
    if (const std::string key = squeezed(cell); spellings().count(key) != 0) known.insert(key);
  }
  return known.size() >= 3;
}

shapes_header::shapes_header(const table::record& row, std::string_view file_name)
    : file_name_(file_name), line_(row.line), titles_(row.cells) {
  for (std::size_t column = 0; column < titles_.size(); ++column) {
    std::string key = squeezed(titles_[column]);
    // NumPy writes the header as a comment.
    if (column == 0 && key.size() > 1 && key[0] == '#' && column_named(key.substr(1))) key.erase(0, 1);
    if (is_remark(key)) continue;
    const std::optional<std::string> known = column_named(key);
    if (!known) {
      fail(line_, column,
           "this column is not known. The usual ones are name, n, c, d, h, w, k, t, r, s and groups, "
           "and pad, pad_end, stride and dilation, alone or with _d, _h or _w; and type, bias, activation "
           "and the "
           "other options of a layer. "
           "To pass over a column, start its name with #");
    }
    if (const auto [first, added] = columns_.emplace(*known, column); !added) {
      fail(line_, column, "column " + std::to_string(first->second + 1) + " already gives " + *known);
    }
  }
  check_complete();
}

void shapes_header::check_complete() const {
  for (const char* name : {"n", "c", "k", "w", "s"}) {
    if (!find(name)) fail(line_, std::string("the header has no column ") + name);
  }
  const auto require = [&](const std::string& given, const std::string& needed) {
    if (const auto column = find(given); column && !find(needed)) {
      fail(line_, *column, "this needs a column " + needed + " as well");
    }
  };
  require("d", "h");
  for (const axis_names& axis : spatial_axes) {
    const std::string suffix = std::string("_") + axis.input;
    require(axis.input, axis.filter);
    require(axis.filter, axis.input);
    require("out" + suffix, axis.input);
    for (const char* setting : per_axis_settings) {
      const std::string name = setting + suffix;
      require(name, axis.input);
      if (const auto column = find(name); column && find(setting)) {
        fail(line_, *column, std::string("the column ") + setting + " already gives this");
      }
      // pad_h alone could mean the same along w, or none.
      for (const axis_names& other : spatial_axes) {
        if (find(other.input)) require(name, std::string(setting) + "_" + other.input);
      }
    }
  }
}

std::optional<std::size_t> shapes_header::find(const std::string& name) const {
  const auto column = columns_.find(name);
  return column == columns_.end() ? std::nullopt : std::optional(column->second);
}

std::optional<std::size_t> shapes_header::find(const std::string& setting, const axis_names& axis) const {
  const auto own = find(setting + "_" + axis.input);
  return own ? own : find(setting);
}

void shapes_header::fail(std::size_t line, const std::string& fault) const {
  throw shapes_error(file_name_ + ", line " + std::to_string(line) + ": " + fault);
}

void shapes_header::fail(std::size_t line, std::size_t column, const std::string& fault) const {
  throw shapes_error(file_name_ + ", line " + std::to_string(line) + ", column " +
                     std::to_string(column + 1) + (is_named(column) ? " (" + titles_[column] + ")" : "") +
                     ": " + fault);
}

}  // namespace convguard::cli
