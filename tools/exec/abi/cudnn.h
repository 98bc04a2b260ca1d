// The part of cuDNN 9 that convguard's headers call. Each function leads to the cuDNN that the program has
// loaded, so the preload builds without cuDNN and brings none.
#pragma once

#include <array>
#include <cstddef>

#include <convguard/detail/base/cudnn_table.hpp>

#include "cuda_runtime_api.h"
#include "cudnn_types.h"

// What the headers use of later releases than 9.0 depends on the version that is loaded.
#define CUDNN_MAJOR 9
#define CUDNN_VERSION 90800

inline namespace programs_cudnn {

#define CONVGUARD_DECLARE(Result, name, count, ...) \
  inline constexpr char name##_name[] = #name;      \
  inline constexpr convguard::detail::cudnn_function<Result(__VA_ARGS__), name##_name> name{};
CONVGUARD_CUDNN_FUNCTIONS(CONVGUARD_DECLARE)
#undef CONVGUARD_DECLARE

/// cuDNN gives the text only once. One that was put back with `restore_last_error` is given if it has no
/// later one.
void cudnnGetLastErrorString(char* message, std::size_t size);
void restore_last_error(const char* text);

/// Takes cuDNN's last error, and puts it back when it goes, whatever was called meanwhile.
class saved_last_error {
 public:
  saved_last_error() { cudnnGetLastErrorString(text_.data(), text_.size()); }
  saved_last_error(const saved_last_error&) = delete;
  saved_last_error& operator=(const saved_last_error&) = delete;
  ~saved_last_error() { restore_last_error(text()); }

  [[nodiscard]] const char* text() const { return text_.data(); }

 private:
  std::array<char, 1024> text_{};
};

}  // namespace programs_cudnn
