// Child processes and the terminal. The tools use these; the library never starts a process.
#pragma once

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include <convguard/detail/os/system.hpp>

#if defined(_WIN32)
extern "C" {
__declspec(dllimport) int __stdcall TerminateProcess(void*, unsigned);
__declspec(dllimport) int __stdcall GetExitCodeProcess(void*, unsigned long*);
__declspec(dllimport) wchar_t* __stdcall GetCommandLineW();
__declspec(dllimport) wchar_t** __stdcall CommandLineToArgvW(const wchar_t*, int*);
}
#else
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <thread>
#endif

namespace convguard::detail::os {

struct child_options {
  unsigned seconds = 120;           ///< After this it is ended, with all that it has started.
  std::function<void()> prepare{};  ///< Sets its variables. On Windows, that sets this process's too.
  bool is_users = false;  ///< It keeps the standard input, and its output is shown on standard error.
};

struct child_result {
  std::string output;   ///< The last MiB or more of its standard output and error, as they came.
  std::string failure;  ///< Such as "was killed by signal 6"; empty if it exited with 0.
  int start_error = 0;  ///< An errno.
  bool crashed = false;
  bool was_stopped = false;  ///< For being late, or by Ctrl-C.
  bool was_interrupted = false;

  void add_output(std::string_view more, const child_options& how) {
    constexpr std::size_t kept = 1 << 20;
    if (how.is_users) std::fwrite(more.data(), 1, more.size(), stderr);
    if (output.size() > 2 * kept) output.erase(0, output.size() - kept);
    output += more;
  }
};

#if defined(_WIN32)

/// The program's arguments in UTF-8, without its name. Those given to main have lost characters.
inline std::vector<std::string> arguments_of(int count, char** /*narrowed*/) {
  wchar_t** const wide = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int i = 1; wide != nullptr && i < count; ++i) arguments.push_back(narrow(wide[i]));
  return arguments;
}

inline void set_environment(const char* name, const char* value) { _putenv_s(name, value); }

/// Only terminals that are known to read escape codes unasked.
inline bool is_colour_terminal() {
  return _isatty(1) != 0 && (environment("WT_SESSION") != nullptr || environment("TERM") != nullptr);
}

/// One argument, as the C runtime's parser wants it.
inline std::wstring quoted(const std::string& argument) {
  std::wstring out = L"\"";
  std::size_t backslashes = 0;
  for (const wchar_t c : widen(argument)) {
    if (c == L'"') out.append(backslashes + 1, L'\\');
    backslashes = c == L'\\' ? backslashes + 1 : 0;
    out += c;
  }
  return out.append(backslashes, L'\\') + L'"';
}

inline child_result run_program(const std::vector<std::string>& command, const child_options& how) {
  const unsigned seconds = how.seconds;
  if (how.prepare) how.prepare();
  std::vector<std::wstring> words;
  std::vector<const wchar_t*> arguments;
  for (const std::string& word : command) words.push_back(quoted(word));
  for (const std::wstring& word : words) arguments.push_back(word.c_str());
  arguments.push_back(nullptr);

  std::array<int, 2> ends{};
  if (_pipe(ends.data(), 1 << 16, _O_TEXT | _O_NOINHERIT) != 0) return {"", "could not be started"};
  std::fflush(nullptr);
  const std::array saved{_dup(1), _dup(2)};
  for (const int stream : {1, 2}) _dup2(ends[1], stream);
  const std::intptr_t child = _wspawnvp(_P_NOWAIT, widen(command[0]).c_str(), arguments.data());
  _dup2(saved[0], 1);
  _dup2(saved[1], 2);
  for (const int done : {saved[0], saved[1], ends[1]}) _close(done);

  struct watch {
    void* process;
    unsigned seconds;
    bool late = false;
  } watched{reinterpret_cast<void*>(child), seconds};
  const auto guard = [](void* state) -> unsigned {
    watch& w = *static_cast<watch*>(state);
    w.late = WaitForSingleObject(w.process, w.seconds * 1000UL) != 0 && TerminateProcess(w.process, 1) != 0;
    return 0;
  };
  child_result result{"", child == -1 ? "could not be started" : "", child == -1 ? ENOENT : 0};
  void* const guardian =
      child == -1 ? nullptr
                  : reinterpret_cast<void*>(_beginthreadex(nullptr, 0, guard, &watched, 0, nullptr));
  std::array<char, 4096> chunk{};
  for (int count = 0; (count = _read(ends[0], chunk.data(), chunk.size())) > 0;)
    result.add_output({chunk.data(), static_cast<std::size_t>(count)}, how);
  _close(ends[0]);
  if (child == -1) return result;
  constexpr unsigned long for_ever = 0xffffffff;
  WaitForSingleObject(guardian != nullptr ? guardian : watched.process, for_ever);
  unsigned long status = 0;
  GetExitCodeProcess(watched.process, &status);
  result.was_stopped = watched.late;
  result.crashed = status >= 0xc0000000;
  if (status != 0)
    result.failure = watched.late ? concat({"did not finish within ", seconds, " s"})
                                  : concat({"exited with status ", status});
  if (guardian != nullptr) CloseHandle(guardian);
  CloseHandle(watched.process);
  return result;
}

/// Windows has no fork, so this program is started again with `arguments`, which must lead it to `work`.
inline child_result run_isolated(const std::function<void()>& /*work*/, std::vector<std::string> arguments,
                                 const child_options& how) {
  arguments.insert(arguments.begin(), module_path(nullptr));
  return run_program(arguments, how);
}

#else

/// The program's arguments, without its name.
inline std::vector<std::string> arguments_of(int count, char** given) {
  return {given + std::min(count, 1), given + count};
}

inline void set_environment(const char* name, const char* value) { setenv(name, value, 1); }

inline bool is_colour_terminal() {
  return isatty(STDOUT_FILENO) != 0 && concat({environment("TERM")}) != "dumb";
}

inline volatile std::sig_atomic_t got_interrupt = 0;

/// While it exists, Ctrl-C ends only the child.
class interrupt_scope {
 public:
  interrupt_scope() : before_(std::signal(SIGINT, [](int) { got_interrupt = 1; })) {
    got_interrupt = 0;
    if (before_ == SIG_IGN) std::signal(SIGINT, SIG_IGN);
  }
  interrupt_scope(const interrupt_scope&) = delete;
  interrupt_scope& operator=(const interrupt_scope&) = delete;
  ~interrupt_scope() { std::signal(SIGINT, before_); }

 private:
  void (*before_)(int);
};

struct running_child {
  pid_t pid;
  int pipe;
  int status = 0;

  /// Returns whether it has ended. What it has started may keep the pipe open, and is not waited for.
  bool read_for(unsigned seconds, child_result& into, const child_options& how) {
    using std::chrono::steady_clock;
    const auto deadline = steady_clock::now() + std::chrono::seconds(seconds);
    bool has_ended = false;
    while (steady_clock::now() < deadline) {
      has_ended = has_ended || waitpid(pid, &status, WNOHANG) != 0;
      pollfd wanted{pipe, POLLIN, 0};
      std::array<char, 4096> chunk{};
      const ssize_t count =
          poll(&wanted, 1, has_ended ? 0 : 50) > 0 ? read(pipe, chunk.data(), chunk.size()) : -1;
      if (count > 0) into.add_output({chunk.data(), static_cast<std::size_t>(count)}, how);
      if (count <= 0 && has_ended) break;
      if (count == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return has_ended;
  }

  [[nodiscard]] std::vector<unsigned> family() const {
    std::vector<std::pair<unsigned, unsigned> > parents;
    for (const std::string& name : list_folder("/proc", "")) {
      if (const auto each = parse_number<unsigned>(name)) parents.emplace_back(*each, parent_of(*each));
    }
    std::vector<unsigned> members{static_cast<unsigned>(pid)};
    for (std::size_t i = 0; i < members.size(); ++i) {
      for (const auto& [each, parent] : parents) {
        if (parent == members[i]) members.push_back(each);
      }
    }
    return members;
  }

  /// A user's program gets time to save its work. One that is stuck inside a driver outlasts even SIGKILL, so
  /// none is waited for after that.
  void stop(child_result& into, const child_options& how) {
    constexpr unsigned seconds_of_grace = 10;
    if (how.is_users) {
      for (const unsigned each : family()) kill(static_cast<pid_t>(each), SIGTERM);
      if (read_for(seconds_of_grace, into, how)) return;
    }
    for (const unsigned each : family()) kill(static_cast<pid_t>(each), SIGKILL);
  }
};

/// Runs `work` in a fork, which keeps whatever the loader was told when this program was started. `arguments`
/// are for systems without one.
inline child_result run_isolated(const std::function<void()>& work,
                                 const std::vector<std::string>& /*arguments*/, const child_options& how) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {"", "could not be started", errno};
  std::fflush(nullptr);
  running_child child{fork(), ends[0]};
  if (child.pid == 0) {
    const rlimit no_core_file{0, 0};
    setrlimit(RLIMIT_CORE, &no_core_file);
    if (!how.is_users) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(ends[1], stream);
    for (const int end : ends) close(end);
    [&]() noexcept {  // an exception must not unwind into the parent's code
      if (how.prepare) how.prepare();
      work();
    }();
    std::fflush(nullptr);
    _exit(0);
  }
  child_result result{"", child.pid < 0 ? "could not be started" : "", child.pid < 0 ? errno : 0};
  close(ends[1]);
  const interrupt_scope interrupts;
  const bool is_late = child.pid > 0 && !child.read_for(how.seconds, result, how);
  if (is_late) child.stop(result, how);
  close(ends[0]);
  result.was_interrupted = got_interrupt != 0;
  result.was_stopped = is_late || result.was_interrupted;
  result.crashed = !result.was_stopped && WIFSIGNALED(child.status);
  if (result.was_stopped) {
    result.failure = is_late ? concat({"did not finish within ", how.seconds, " s"}) : "was interrupted";
  } else if (result.crashed) {
    const int signal = WTERMSIG(child.status);
    result.failure = concat({signal == SIGABRT ? "aborted with signal " : "was killed by signal ", signal});
  } else if (WEXITSTATUS(child.status) != 0) {
    result.failure = concat({"exited with status ", WEXITSTATUS(child.status)});
  }
  return result;
}

inline child_result run_program(std::vector<std::string> command, const child_options& how) {
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  std::array<int, 2> failure{-1, -1};
  if (pipe2(failure.data(), O_CLOEXEC | O_NONBLOCK) != 0) return {"", "could not be started", errno};
  const auto start = [&] {
    execvp(arguments[0], arguments.data());
    const int error = errno;
    _exit(write(failure[1], &error, sizeof error) > 0 ? 127 : 126);
  };
  child_result result = run_isolated(start, {}, how);
  if (read(failure[0], &result.start_error, sizeof result.start_error) > 0)
    result.failure = "could not be started: " + std::generic_category().message(result.start_error);
  for (const int end : failure) close(end);
  return result;
}

#endif

}  // namespace convguard::detail::os
