// The log that CONVGUARD_LOG asks for: one line of JSON for each event. docs/errors.md describes it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdio>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include <convguard/detail/base/json_writer.hpp>
#include <convguard/detail/os/shared_file.hpp>

namespace convguard::detail {

/// Thread-safe. It keeps nothing open, so a fork inherits nothing and the file may be moved away at any time.
class event_log {
 public:
  /// With an empty path it writes to standard error.
  explicit event_log(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] bool is_stderr() const { return path_.empty(); }

  /// `object` is the event, and `more` holds further members for it. Trouble with the file never stops the
  /// caller, and is told once on standard error.
  CONVGUARD_COLD void write(std::string_view object, std::string_view more = {}) noexcept try {
    const os::no_cancellation_scope whole_lines;
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    json_writer line;
    line.begin_object().members(object.substr(1, object.size() - 2)).members(more);
    line.integer("time_ms", std::chrono::duration_cast<std::chrono::milliseconds>(now).count());
    line.text("host", os::host_name()).integer("pid", os::process_id()).end_object();
    try {
      path_.empty() ? print({line.str()}) : append_to_file(line.str());
    } catch (const os::file_failure& failure) {
      if (!has_complained_.exchange(true))
        print({"convguard: CONVGUARD_LOG: cannot write to ", printable(path_), ": ", failure.reason});
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the line is lost
  }

 private:
  static void print(pieces text) { std::fputs((concat(text) + '\n').c_str(), stderr); }

  /// Appending alone keeps lines whole on a local file system. Only NFS needs the lock, so it is not worth a
  /// long wait.
  CONVGUARD_COLD void append_to_file(const std::string& line) const {
    constexpr int most_waits = 200;
    os::shared_file file(path_, os::shared_file::purpose::update);
    for (int waits = 0; file.try_lock() == os::lock_state::busy && waits < most_waits; ++waits)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    const std::size_t size = file.size();
    const bool torn = file.locked() && size > 0 && file.read(size - 1, 1) != "\n";
    file.append(concat({torn ? "\n" : "", line, "\n"}), true);
  }

  std::string path_;
  std::atomic<bool> has_complained_{false};
};

}  // namespace convguard::detail
