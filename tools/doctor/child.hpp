// Child processes and the terminal. The tools use these; the library never starts a process.
#pragma once

#include <fcntl.h>

#include <array>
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

#include <cerrno>
#include <chrono>
#include <csignal>
#endif

namespace convguard::detail::os {

struct child_result {
  std::string output;   ///< Its standard output and error, as they came.
  std::string failure;  ///< Such as "was killed by signal 6"; empty if it exited with 0.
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

/// Runs the program at the path `command[0]`, and ends it after `seconds`.
inline child_result run_program(const std::vector<std::string>& command, unsigned seconds) {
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
  const std::intptr_t child = _wspawnv(_P_NOWAIT, widen(command[0]).c_str(), arguments.data());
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
  child_result result{"", child == -1 ? "could not be started" : ""};
  void* const guardian =
      child == -1 ? nullptr
                  : reinterpret_cast<void*>(_beginthreadex(nullptr, 0, guard, &watched, 0, nullptr));
  std::array<char, 4096> chunk{};
  for (int count = 0; (count = _read(ends[0], chunk.data(), chunk.size())) > 0;)
    result.output.append(chunk.data(), static_cast<std::size_t>(count));
  _close(ends[0]);
  if (child == -1) return result;
  constexpr unsigned long for_ever = 0xffffffff;
  WaitForSingleObject(guardian != nullptr ? guardian : watched.process, for_ever);
  unsigned long status = 0;
  GetExitCodeProcess(watched.process, &status);
  if (status != 0)
    result.failure = watched.late ? concat({"did not finish within ", seconds, " s"})
                                  : concat({"exited with status ", status});
  if (guardian != nullptr) CloseHandle(guardian);
  CloseHandle(watched.process);
  return result;
}

/// Windows has no fork, so this program is started again with `arguments`, which must lead it to `work`.
inline child_result run_isolated(const std::function<void()>& /*work*/, std::vector<std::string> arguments,
                                 unsigned seconds) {
  arguments.insert(arguments.begin(), module_path(nullptr));
  return run_program(arguments, seconds);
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

/// Appends what arrives until the writers are gone, which it reports, or until the time is up.
inline bool read_to_end(int descriptor, std::string& out, unsigned seconds) {
  using std::chrono::steady_clock;
  const auto deadline = steady_clock::now() + std::chrono::seconds(seconds);
  while (steady_clock::now() < deadline) {
    pollfd wanted{descriptor, POLLIN, 0};
    if (poll(&wanted, 1, 100) <= 0) continue;
    std::array<char, 4096> chunk{};
    const ssize_t count = read(descriptor, chunk.data(), chunk.size());
    if (count > 0) out.append(chunk.data(), static_cast<std::size_t>(count));
    if (count == 0 || (count < 0 && errno != EINTR)) return true;
  }
  return false;
}

/// Runs `work` in a fork, and ends it after `seconds`. A fork keeps whatever the loader was told when
/// this program was started. `arguments` are for systems without one.
inline child_result run_isolated(const std::function<void()>& work,
                                 const std::vector<std::string>& /*arguments*/, unsigned seconds) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {"", "could not be started"};
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    const rlimit no_core_file{0, 0};
    setrlimit(RLIMIT_CORE, &no_core_file);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(ends[1], stream);
    for (const int end : ends) close(end);
    [&work]() noexcept { work(); }();  // an exception must not unwind into the parent's code
    std::fflush(nullptr);
    _exit(0);
  }
  close(ends[1]);
  child_result result;
  const bool ended = read_to_end(ends[0], result.output, seconds);
  close(ends[0]);
  if (child < 0) return {"", "could not be started"};
  if (!ended) kill(child, SIGKILL);
  // A process that is stuck inside a driver outlasts even SIGKILL, so a late one is not waited for.
  int status = 0;
  while (waitpid(child, &status, ended ? 0 : WNOHANG) < 0 && errno == EINTR) continue;
  if (!ended) {
    result.failure = concat({"did not finish within ", seconds, " s"});
  } else if (WIFSIGNALED(status)) {
    result.failure = concat(
        {WTERMSIG(status) == SIGABRT ? "aborted with signal " : "was killed by signal ", WTERMSIG(status)});
  } else if (WEXITSTATUS(status) != 0) {
    result.failure = concat({"exited with status ", WEXITSTATUS(status)});
  }
  return result;
}

/// Runs the program at the path `command[0]`, and ends it after `seconds`.
inline child_result run_program(std::vector<std::string> command, unsigned seconds) {
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  const auto start = [&arguments] {
    execv(arguments[0], arguments.data());
    _exit(127);
  };
  return run_isolated(start, {}, seconds);
}

#endif

}  // namespace convguard::detail::os
