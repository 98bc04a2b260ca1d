#include "report_sink.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>

#include <convguard/detail/compat/report_file.hpp>

namespace convguard::preload {
namespace {

std::atomic<bool> any_published{false};
struct stat first_stderr {};

/// If nobody reads standard error any more, SIGPIPE must not end a program that would have written nothing.
void write_to_stderr(std::string_view text) {
  sigset_t broken_pipe, before;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  ssize_t written = 0;
  do {
    written = write(STDERR_FILENO, text.data(), text.size());
  } while (written < 0 && errno == EINTR);
  if (const timespec at_once{}; written < 0 && errno == EPIPE) sigtimedwait(&broken_pipe, nullptr, &at_once);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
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

void publish(const report& r) noexcept try {
  any_published = true;
  const detail::os::no_cancellation_scope whole_writes;
  write_to_stderr(detail::file_report(for_user(r), true));
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the program still gets its status
}

bool has_published() noexcept { return any_published; }

void forget_told() noexcept {
  any_published = false;
  for (std::atomic<std::size_t>& topic : detail::told_topics) topic = 0;
}

void say_once(std::string_view topic, std::string_view line) noexcept try {
  const detail::os::no_cancellation_scope whole_writes;
  if (!detail::is_repeat(topic))
    write_to_stderr(detail::concat({"convguard: ", detail::printable(line), "\n"}));
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the line is lost
}

void note_stderr() noexcept { fstat(STDERR_FILENO, &first_stderr); }

bool has_first_stderr() noexcept {
  struct stat now {};
  return fstat(STDERR_FILENO, &now) == 0 && now.st_dev == first_stderr.st_dev &&
         now.st_ino == first_stderr.st_ino;
}

void fixed_line::add(const char* format, ...) noexcept {
  std::va_list values;
  va_start(values, format);
  const int added = std::vsnprintf(text_.data() + size_, text_.size() - size_, format, values);
  va_end(values);
  size_ = std::min(size_ + static_cast<std::size_t>(std::max(added, 0)), text_.size() - 1);
}

void fixed_line::say_at_end() noexcept {
  if (!has_first_stderr()) return;
  const detail::os::no_cancellation_scope whole_writes;
  text_[size_] = '\n';
  write_to_stderr({text_.data(), size_ + 1});
}

}  // namespace convguard::preload
