#include "record.hpp"

#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <cstring>

#include <convguard/detail/compat/report_file.hpp>
#include <convguard/detail/os/system.hpp>

#include "doctor/record.hpp"
#include "driver.hpp"
#include "libraries.hpp"
#include "outcome.hpp"
#include "pool.hpp"
#include "report_sink.hpp"
#include "tally.hpp"

namespace convguard::preload {
namespace {

using detail::concat;

std::array<char, PATH_MAX> record_file{};  // empty unless the doctor has started the program
std::array<char, 1 << 16> kept{};
std::atomic<std::size_t> kept_bytes{0};
std::atomic<pid_t> recorded_process{0};
std::atomic<bool> has_convolved{false}, has_failed{false};

/// The library that this thread is opening, or opened last. It needs no destructor.
thread_local struct {
  std::array<char, 512> name;
  const void* caller;
} opening;

bool is_for_doctor() { return record_file[0] != '\0'; }

void write_down(std::string_view events) {
  if (is_for_doctor()) {
    // It is opened each time, since the program may close a descriptor that it does not know. These go
    // straight to the kernel: another preload's `open` may call dlsym, which frees the text that dlerror has
    // just given.
    const long file = syscall(SYS_openat, AT_FDCWD, record_file.data(), O_WRONLY | O_APPEND | O_CLOEXEC);
    syscall(SYS_write, file, events.data(), events.size());
    syscall(SYS_close, file);
    return;
  }
  std::size_t start = kept_bytes;
  do {
    if (events.size() > kept.size() - start) return;
  } while (!kept_bytes.compare_exchange_weak(start, start + events.size()));
  std::memcpy(&kept[start], events.data(), events.size());
}

/// All the modules, or those that an earlier call has not given.
std::string loaded_modules(bool only_new) {
  std::pair<std::string, bool> search{{}, only_new};
  const auto visit = [](dl_phdr_info* module, std::size_t /*unused*/, void* data) {
    static std::array<std::atomic<std::size_t>, 4096> given{};
    auto& [events, skips_old] = *static_cast<decltype(search)*>(data);
    const std::size_t key = std::hash<std::string_view>{}(module->dlpi_name);
    if (!skips_old || given[key % given.size()].exchange(key) != key)
      events += encoded(doctor::event{"loaded", module->dlpi_name, {}});
    return 0;
  };
  dl_iterate_phdr(visit, &search);
  return search.first;
}

std::string program_event() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return encoded(
      doctor::event{"program", reinterpret_cast<const char*>(getauxval(AT_EXECFN)), program_invocation_name});
}

/// Neither we nor NVIDIA's libraries speak for the program.
bool is_programs(const std::string& module) {
  const std::string_view name = detail::os::name_of(module);
  return doctor::library_named(name) == nullptr && !is_cudnn(module) &&
         !detail::starts_with(name, "libconvguard");
}

/// Leaves errno as it was, and is no cancellation point.
template <class Work>
void quietly(Work work) noexcept {
  const int error = errno;
  const detail::os::no_cancellation_scope whole_writes;
  try {
    work();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): out of memory, so the event is lost
  }
  errno = error;
}

void watch_for_exit() {
  if (pid_t none = 0; !recorded_process.compare_exchange_strong(none, getpid())) return;
  on_exit(
      [](int status, void* /*unused*/) {
        if (is_for_doctor() || has_first_stderr()) consult_doctor(status);
      },
      nullptr);
}

/// In a wheel, a build folder or an installation.
std::string find_doctor() {
  const std::string own = detail::os::real_path(module_at(reinterpret_cast<const void*>(&find_doctor)));
  for (const char* folder : {"/../bin", "/../../bin"}) {
    std::string path = concat({detail::os::folder_of(own), folder, "/convguard-doctor"});
    if (detail::os::exists(path)) return path;
  }
  return {};
}

/// It reads the record from its standard input, and writes only what it finds to be wrong.
void run_doctor(const std::string& record) {
  std::string path = find_doctor(), option = "--explain-record";
  const auto input = static_cast<int>(syscall(SYS_memfd_create, "convguard", 1U));  // closed on exec
  if (input < 0) return;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  const std::array<char*, 3> arguments{path.data(), option.data(), nullptr};
  pid_t child = 0;
  if (pwrite(input, record.data(), record.size(), 0) == static_cast<ssize_t>(record.size()) &&
      posix_spawn(&child, path.c_str(), &actions, nullptr, arguments.data(), environ) == 0) {
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  }
  posix_spawn_file_actions_destroy(&actions);
  close(input);
}

bool has_worked() { return has_convolved || convolutions_seen > 0; }

/// Whether the doctor may have something to say that the guard has not said.
bool needs_doctor(int status, const std::string& record) {
  const bool lacks_library = !doctor::unmet_in(doctor::events_in(record)).empty();
  static std::atomic<bool> has_gone_on{false};
  if (status == 0) return lacks_library && !has_gone_on.exchange(true);
  has_gone_on = has_gone_on || lacks_library;
  // A framework that refuses a cuDNN or a card has started the driver, and convolved nothing.
  const bool may_have_refused =
      !has_worked() && is_loaded("libcuda") && detail::contains(record, "-packages/");
  return !has_published() && (lacks_library || has_failed || may_have_refused);
}

}  // namespace

bool start_recording() noexcept {
  const char* const path = detail::os::environment(doctor::record_variable);
  if (path == nullptr) return false;
  std::strncpy(record_file.data(), path, record_file.size() - 1);
  quietly([] {
    write_down(program_event() + loaded_modules(true));
    watch_for_exit();
  });
  return true;
}

void record_opening(const char* name, int mode, const void* caller) noexcept {
  opening.caller = nullptr;
  if (name == nullptr || (mode & RTLD_NOLOAD) != 0 || !(is_for_doctor() || is_under_exec())) return;
  std::strncpy(opening.name.data(), name, opening.name.size() - 1);
  opening.caller = caller;
  quietly([&] {
    watch_for_exit();
    if (is_for_doctor()) write_down(loaded_modules(true));  // it may not live to its end
    if (doctor::library_named(detail::os::name_of(name)) == nullptr) return;
    if (const std::string asker = module_at(caller); is_programs(asker))
      write_down(encoded(doctor::event{"asked", name, asker}));
  });
}

void record_loader_error(const char* words) noexcept {
  const void* const caller = std::exchange(opening.caller, nullptr);
  if (words == nullptr || caller == nullptr) return;
  quietly([&] {
    const doctor::event refusal{"refused", words, opening.name.data()};
    // A library that did open may lack a function that is then looked up in it.
    const bool is_of_lookup = !detail::undefined_symbol(words).empty() && is_loaded_as(opening.name.data());
    if (!is_of_lookup && (is_for_doctor() || wanted_in(refusal).library != nullptr) &&
        is_programs(module_at(caller)))
      write_down(encoded(refusal));
  });
}

void record_closing(void* library) noexcept {
  if (recorded_process == 0) return;
  quietly([library] {
    if (is_for_doctor()) return write_down(loaded_modules(true));
    const std::string path = detail::os::library_path(library);
    if (doctor::library_named(detail::os::name_of(path)) != nullptr && !detail::is_repeat(path))
      write_down(encoded(doctor::event{"loaded", path, {}}));
  });
}

void record_call(const char* call, cudnnStatus_t status) noexcept {
  const bool starts = std::strcmp(call, "cudnnCreate") == 0, works = status == CUDNN_STATUS_SUCCESS;
  if (starts && works && !is_for_doctor()) note_cudnn_started();
  // Only a change is written, since a program launches millions of convolutions.
  const bool had_failed = has_failed.exchange(!works);
  const bool is_first = works && !starts && !has_convolved.exchange(true);
  if (had_failed == !works && !is_first) return;
  quietly([&] {
    std::string events = encoded(works ? doctor::event{starts ? "started" : "convolved", call, {}}
                                       : doctor::event{"failed", call, concat({static_cast<int>(status)})});
    if (std::size_t free = 0, total = 0; DRIVER(cuMemGetInfo_v2)(&free, &total) == cudaSuccess)
      events += encoded(doctor::event{"memory", concat({free}), {}});
    write_down(is_for_doctor() ? events + loaded_modules(true) : events);
  });
}

void consult_doctor(int status, std::string_view error) noexcept {
  if (recorded_process != getpid()) return;
  quietly([&] {
    if (is_for_doctor()) return write_down(loaded_modules(true));
    if (status == 0 && kept_bytes == 0) return;
    const std::string record = concat(
        {program_event(), std::string_view(kept.data(), kept_bytes),
         status == 0 && has_worked() ? encoded(doctor::event{"convolved", "cudnnBackendExecute", {}}) : "",
         loaded_modules(false), encoded(doctor::event{"raised", error, {}}),
         encoded(doctor::event{"ended", concat({status}), {}})});
    if (needs_doctor(status, record)) run_doctor(record);
  });
}

}  // namespace convguard::preload
