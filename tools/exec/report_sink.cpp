#include "report_sink.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include <convguard/core/report_text.hpp>
#include <convguard/detail/base/text.hpp>
#include <convguard/detail/os/process.hpp>

namespace convguard::preload {
namespace {

std::atomic<bool> any_published{false};

/// Remembers a bounded number of topics, without a lock that a forked child could find taken.
bool is_repeat(std::string_view topic) {
  static std::array<std::atomic<std::size_t>, 256> seen{};
  const std::size_t key = std::hash<std::string_view>{}(topic);
  return seen[key % seen.size()].exchange(key) == key;
}

/// A fault of the machine is one fault, whichever calls meet it.
std::string topic_of(const report& r) {
  if (r.kind == error_kind::environment || r.kind == error_kind::handle) return to_string(r.cause);
  return detail::concat(
      {r.label, to_string(r.cause), r.problem ? to_string(*r.problem) : r.message, r.output_touched});
}

/// In one piece where the system allows, so that the reports of many processes do not mix.
bool write_all(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(file, text.data(), text.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    text.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

bool append_to(const char* path, const report& r) {
  const std::filesystem::path ending = std::filesystem::path(path).extension();
  const std::string text = (ending == ".json" || ending == ".jsonl" ? to_json(r) : to_string(r)) + "\n";
  const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (file < 0) return false;
  const bool written = write_all(file, text);
  return close(file) == 0 && written;
}

/// The user of an unchanged program can set no option of ours.
report for_user(report r) {
  if (r.cause == cause::memory_held_by_self)
    r.remedy =
        "make the program's own pool give memory back or grow on demand, as with torch.cuda.empty_cache(), "
        "TF_FORCE_GPU_ALLOW_GROWTH=true or XLA_PYTHON_CLIENT_PREALLOCATE=false; or use a smaller batch";
  return r;
}

}  // namespace

void publish(const report& found) noexcept try {
  const report r = for_user(found);
  const detail::os::no_cancellation_scope whole_writes;
  any_published = true;
  if (is_repeat(topic_of(r))) return;
  std::string text = to_string(r) + "\n";
  const char* path = detail::os::environment("CONVGUARD_REPORT_FILE");
  if (path != nullptr && *path != '\0') {
    if (append_to(path, r)) return;
    detail::append(text, {"convguard: cannot write to CONVGUARD_REPORT_FILE, ", path, "\n"});
  }
  write_all(STDERR_FILENO, text);
} catch (...) {  // out of host memory: the program still gets its status
}

bool has_published() noexcept { return any_published; }

void say_once(std::string_view topic, std::string_view line) noexcept try {
  const detail::os::no_cancellation_scope whole_writes;
  if (!is_repeat(topic))
    write_all(STDERR_FILENO, detail::concat({"convguard: ", detail::printable(line), "\n"}));
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the line is lost
}

}  // namespace convguard::preload
