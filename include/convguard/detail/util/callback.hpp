// Calling the user's code, which may throw anything.
#pragma once

#include <exception>
#include <optional>
#include <string>
#include <utility>

#include <convguard/options.hpp>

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

/// The observer only watches: nothing that it throws may stop the work.
CONVGUARD_COLD inline void notify(const options& o, const notice& news) {
  if (o.observer) exception_from([&] { o.observer(news); });
}

/// A warning that concerns no one convolution.
CONVGUARD_COLD inline void warn(const options& o, std::string message) {
  notify(o, {notice_kind::warning, std::move(message), {}, {}, {}});
}

}  // namespace convguard::detail
