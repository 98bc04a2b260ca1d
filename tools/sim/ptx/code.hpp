// A kernel as the interpreter holds it, and the state in which it runs.
#pragma once

#include <array>
#include <cstring>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "ptx/program.hpp"
#include "ptx/shared_memory.hpp"

namespace sim::ptx {

/// A register is a place in a warp's file, with a value for each lane. Values of up to 32 bits take a word,
/// and a predicate is one word with a bit for each lane. Constants have registers too.
using place = std::uint32_t;
inline constexpr place always = 0;

template <class T>
using storage = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

struct warp {
  std::byte* file;
  unsigned first_thread;
  std::size_t parameter_bytes;
  const launch& how;
  shared_memory& shared;

  template <class T>
  [[nodiscard]] lanes<T> get(place at) const {
    lanes<storage<T>> raw;
    std::memcpy(raw.data(), file + at, sizeof raw);
    lanes<T> values;
    if constexpr (sizeof(T) >= 4) {
      std::memcpy(values.data(), raw.data(), sizeof values);
    } else {
      for (unsigned i = 0; i < warp_size; ++i) values[i] = static_cast<T>(raw[i]);
    }
    return values;
  }

  /// A narrow value is extended by its sign, as loads and conversions do to a wider register.
  template <class T>
  void set(place at, const lanes<T>& values, mask active) const {
    if constexpr (sizeof(T) < 4) {
      lanes<std::int32_t> wide;
      for (unsigned i = 0; i < warp_size; ++i) wide[i] = values[i];  // NOLINT(bugprone-signed-char-misuse)
      set(at, wide, active);
    } else if (active == all_lanes) {
      std::memcpy(file + at, values.data(), sizeof values);
    } else {
      for_each_lane(active,
                    [&](unsigned i) { std::memcpy(file + at + i * sizeof(T), &values[i], sizeof(T)); });
    }
  }

  [[nodiscard]] mask predicate(place at) const {
    mask bits = 0;
    std::memcpy(&bits, file + at, sizeof bits);
    return bits;
  }
  void set_predicate(place at, mask bits, mask active) const {
    bits = (bits & active) | (predicate(at) & ~active);
    std::memcpy(file + at, &bits, sizeof bits);
  }
};

struct instruction {
  enum class flow {
    plain,
    collective,  ///< All the lanes of a warp execute it together.
    branch,
    barrier,
    end
  };

  void (*run)(const warp&, const instruction&, mask active) = nullptr;
  flow kind = flow::plain;
  place guard = always;
  mask inverts_guard = 0;
  bool is_multiply_add = false;
  bool is_label = false;  ///< Lanes that have parted may meet here.
  std::vector<place> operands;
  std::int64_t number = 0;  ///< The offset in an address, or where a branch goes.
  unsigned form = 0;        ///< Means what `run` takes it to.
};

struct code {
  std::string entry;
  int target = 0;
  std::size_t parameter_bytes = 0, shared_bytes = 0;
  std::vector<instruction> instructions;
  std::vector<std::byte> initial_file;
  std::map<std::string, place, std::less<>> special_registers;  ///< Such as "%tid.x", where they are used.
};

/// An instruction as it is written: "mul.wide.u32" has the parts mul, wide and u32.
struct spelling {
  std::vector<std::string_view> parts;
  std::vector<std::size_t> operand_bytes;  ///< Of each register; 0 for a predicate or a constant.
  bool has_vector_result = false;

  [[nodiscard]] bool has(std::string_view part) const;
  [[nodiscard]] std::string_view type() const { return parts.back(); }
};

// Each sets `run`, if the instruction is one of its own.
void decode_arithmetic(const spelling& spelt, instruction& made);
void decode_conversion(const spelling& spelt, instruction& made);
void decode_access(const spelling& spelt, instruction& made);
void decode_collective(const spelling& spelt, instruction& made);

/// Throws `unreadable`.
code parse(std::string_view text);

template <class T>
struct type_tag {
  using type = T;
};

/// Calls `visit` with the C++ type for a type of PTX such as "s32". It does nothing for any other name.
template <class Visit>
void with_type(std::string_view name, Visit visit) {
  if (name == "f32") return visit(type_tag<float>{});
  if (name == "f64") return visit(type_tag<double>{});
  const bool is_signed = name[0] == 's';
  if (!is_signed && name[0] != 'u' && name[0] != 'b') return;
  const std::string_view bits = name.substr(1);
  if (bits == "8") is_signed ? visit(type_tag<std::int8_t>{}) : visit(type_tag<std::uint8_t>{});
  if (bits == "16") is_signed ? visit(type_tag<std::int16_t>{}) : visit(type_tag<std::uint16_t>{});
  if (bits == "32") is_signed ? visit(type_tag<std::int32_t>{}) : visit(type_tag<std::uint32_t>{});
  if (bits == "64") is_signed ? visit(type_tag<std::int64_t>{}) : visit(type_tag<std::uint64_t>{});
}

float from_f16(std::uint16_t bits);

}  // namespace sim::ptx
