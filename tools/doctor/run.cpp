#include "run.hpp"

#include <chrono>
#include <filesystem>
#include <fstream>
#include <random>

#include <convguard/detail/os/system.hpp>

#include "../exec/launch.hpp"
#include "child.hpp"
#include "files.hpp"
#include "lists.hpp"

namespace doctor {
namespace {

using namespace convguard::detail;
namespace fs = std::filesystem;

constexpr const char* probe_script =
#include "probe.inc"
    ;

class work_folder {
 public:
  work_folder() {
    while (!fs::create_directory(path_ = fs::temp_directory_path() /
                                         concat({"convguard-", std::random_device()()})))
      continue;
    fs::permissions(path_, fs::perms::owner_all);
  }
  work_folder(const work_folder&) = delete;
  work_folder& operator=(const work_folder&) = delete;
  ~work_folder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] std::string path() const { return path_.u8string(); }

  std::string write(const char* name, const char* text) const {
    std::ofstream(path_ / name, std::ios::binary) << text;
    return (path_ / name).u8string();
  }

 private:
  fs::path path_;
};

std::string last_lines(std::string_view text, int count) {
  constexpr std::size_t longest = 2000;
  text = trimmed(text.substr(text.size() - std::min(text.size(), longest)));
  std::size_t start = text.size();
  while (count-- > 0 && start != std::string_view::npos && start > 0) start = text.rfind('\n', start - 1);
  return std::string(trimmed(text.substr(start == std::string_view::npos ? 0 : start)));
}

/// The loader stops a program that lacks what it links before the preload can tell of it.
void add_start_failure(std::vector<event>& events, std::string_view output) {
  while (!output.empty()) {
    const std::string_view line = take_until(output, "\n");
    for (const std::string_view mark :
         {": error while loading shared libraries: ", ": symbol lookup error: "}) {
      if (const std::size_t at = line.find(mark); at != std::string_view::npos)
        events.push_back({"refused", line.substr(at + mark.size()), line.substr(0, at)});
    }
  }
}

void read_event(run& into, const event& e) {
  if (e.kind == "program") {
    // A launcher, such as uv or a shell, comes before the Python that counts, and helpers come after it.
    const bool has_begun =
        any(into.loaded, [](const std::string& path) { return library_named(os::name_of(path)) != nullptr; });
    if (into.program.empty()) into.program = e.text;
    for (const std::string_view path : {e.detail, e.text}) {
      if (!has_begun && contains(path, "/") && is_named_as_python(path)) into.program = path;
    }
  } else if (e.kind == "loaded") {
    add_once(into.loaded, e.text);
  } else if (e.kind == "refused") {
    into.refusals.emplace_back(e.text);
  } else if (e.kind == "failed") {
    into.failed_call = e.text;
    into.failed_status = parse_number<int>(e.detail).value_or(0);
  } else if (e.kind == "started" || e.kind == "convolved") {
    into.failed_call.clear();
    into.failed_status = 0;
    into.uses_legacy_api = e.kind == "convolved" && e.text != "cudnnBackendExecute";
  } else if (e.kind == "memory") {
    into.free_bytes = parse_number<std::size_t>(e.text);
  } else if (e.kind == "raised") {
    into.error = trimmed(e.text);
  } else if (e.kind == "ended" && e.text != "0") {
    into.exit = concat({"exited with status ", e.text});
  }
}

run read_events(std::string_view record, const os::child_result& child) {
  std::vector<event> events = events_in(record);
  add_start_failure(events, child.output);
  run read;
  read.exit = child.failure;
  read.crashed = child.crashed;
  read.was_stopped = child.was_stopped;
  for (const event& e : events) read_event(read, e);
  read.unmet = unmet_in(events);
  read.output = concat({child.output, "\n", read.error});
  const auto saw = [&events](std::string_view kind) {
    return any(events, [kind](const event& e) { return e.kind == kind; });
  };
  // A program that ends well after cuDNN has refused a call has another way to do that work.
  const int family = as_cudnn_9_status(read.failed_status) / 1000;
  const bool went_on = read.exit.empty() && saw("convolved") && (family == 2 || family == 3);
  const bool failed = !read.error.empty() || (!read.failed_call.empty() && !went_on) ||
                      (!read.exit.empty() && !(read.was_stopped && saw("convolved")));
  read.ending = saw("finished")    ? run::outcome::worked
                : saw("cpu-build") ? run::outcome::cpu_build
                : failed           ? run::outcome::failed
                : saw("convolved") ? run::outcome::worked
                                   : run::outcome::unproven;
  if (read.error.empty() && !read.exit.empty()) read.error = last_lines(child.output, 4);
  return read;
}

/// Only the calls of cuDNN 9 are always seen. A program may link an older one, or convolve with cuBLAS.
bool is_out_of_sight(const run& ran) {
  const auto has_loaded = [&ran](const char* start) {
    return any(ran.loaded,
               [start](const std::string& path) { return starts_with(os::name_of(path), start); });
  };
  return ran.unmet.empty() && (has_loaded("libcudnn") || has_loaded("libcublas")) &&
         !has_loaded("libcudnn.so.9");
}

struct recorded_run {
  os::child_result child;
  run read;
};

recorded_run run_recorded(const std::vector<std::string>& command, const std::string& record,
                          os::child_options how) {
  how.prepare = [&record, before = how.prepare] {
    if (before) before();
    os::set_environment(record_variable, record.c_str());
    convguard::preload::put_in_front();  // without it, the program's own words remain to go by
  };
  const auto start = std::chrono::steady_clock::now();
  recorded_run done{os::run_program(command, how), {}};
  done.read = read_events(whole_file(record), done.child);
  done.read.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return done;
}

}  // namespace

run run_framework(const std::string& python, const char* module, int device, unsigned seconds) {
  const work_folder folder;
  const std::string record = folder.write("record", "");
  const auto leave_no_files = [&folder] {
    os::set_environment("PYTHONDONTWRITEBYTECODE", "1");
    os::set_environment("CUPY_CACHE_DIR", folder.path().c_str());
  };
  recorded_run done =
      run_recorded({python, folder.write("probe.py", probe_script), module, concat({device}), record}, record,
                   {seconds, leave_no_files});
  if (done.child.was_interrupted) throw interrupted{};
  // A probe that was stopped, or that left without a word, has not got to its end.
  if (done.read.ending == run::outcome::unproven || done.read.was_stopped)
    done.read.ending = run::outcome::failed;
  return std::move(done.read);
}

run run_command(const std::vector<std::string>& command, unsigned seconds) {
  const work_folder folder;
  recorded_run done = run_recorded(command, folder.write("record", ""), {seconds, {}, true});
  if (done.child.start_error != 0)
    throw std::system_error(done.child.start_error, std::generic_category(),
                            "cannot run " + printable(command[0]));
  if (done.read.program.empty()) done.read.program = command[0];
  if (done.read.ending == run::outcome::unproven && is_out_of_sight(done.read))
    done.read.ending = run::outcome::unwatched;
  return std::move(done.read);
}

run read_run(std::string_view record) {
  run read = read_events(record, {});
  read.is_alive = true;
  return read;
}

void leave_guard([[maybe_unused]] char** arguments) {
#if !defined(_WIN32)
  if (convguard::preload::take_away()) execv("/proc/self/exe", arguments);
#endif
}

int as_cudnn_9_status(int status) {
  constexpr std::array<int, 10> of_old{0, 1001, 4004, 2000, 4000, 4000, 3007, 4000, 5000, 3000};
  return status < 0 || status >= 1000 ? status
         : status < 10                ? of_old[static_cast<std::size_t>(status)]
                                      : 4000;
}

bool is_named_as_python(std::string_view path) {
  const fs::path file = fs::u8path(path);
  const std::string extension = lowercase(file.extension().u8string());
  return starts_with(lowercase(file.filename().u8string()), "python") &&
         (extension.empty() || extension == ".exe" || extension.find_first_of("0123456789") == 1);
}

}  // namespace doctor
