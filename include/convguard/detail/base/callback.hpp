// Calling the user's code, which may throw anything.
#pragma once

#include <exception>
#include <optional>
#include <string>

namespace convguard::detail {

/// What `callback` threw, in words; nothing if it returned. Do not call it from inside a `catch` block: the
/// C++ runtime aborts if the thread is cancelled there.
template <class Callback>
std::optional<std::string> exception_from(Callback callback) {
  try {
    callback();
    return std::nullopt;
  } catch (const std::exception& e) {
    return e.what();
  } catch (...) {
    if (!std::current_exception()) throw;  // no C++ exception: the thread is being cancelled, and must unwind
    return "an exception that is no std::exception";
  }
}

}  // namespace convguard::detail
