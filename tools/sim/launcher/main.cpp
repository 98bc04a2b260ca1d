// convguard-sim: runs a command with the simulator in place of a GPU.
#include <unistd.h>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "launcher/arguments.hpp"
#include "setup/setup.hpp"

namespace {

namespace fs = std::filesystem;

constexpr int bad_usage = 2;

void describe(CLI::App& app, sim::options& chosen) {
  auto& setup = chosen.setup;
  const auto text_option = [&](const char* name, const char* form, const char* help, auto apply) {
    return app.add_option(name)->description(help)->type_name(form)->each(apply);
  };
  app.add_option("--gpu", setup.gpu, "The card, by name or by a file that describes it (default: h100)")
      ->type_name("NAME|FILE");
  app.add_option("--devices", setup.devices, "How many such cards (default: 1)")->type_name("N");
  text_option("--free", "SIZE", "Free memory; a process without a name holds the rest",
              [&](const std::string& text) { setup.free_bytes = sim::parse_size(text); });
  text_option("--page-cache", "SIZE", "On an integrated GPU, memory that looks used and can be allocated",
              [&](const std::string& text) { setup.page_cache_bytes = sim::parse_size(text); });
  text_option("--handle", "SIZE", "The memory that a cuDNN handle takes (default: 64MiB)",
              [&](const std::string& text) { setup.handle_bytes = sim::parse_size(text); });
  text_option("--holder", "PID:NAME:SIZE", "Another process that holds memory on device 0",
              [&](const std::string& text) { setup.holders.push_back(sim::parse_holder(text)); })
      ->take_all();
  text_option("--fail", "CALL=STATUS[@NTH]", "Make a call fail, always or only the NTH time",
              [&](const std::string& text) { chosen.failures.push_back(sim::parse_failure(text)); })
      ->take_all();
  app.add_option("--wrong-engine", chosen.wrong_engines,
                 "This engine reports success, and gives wrong numbers")
      ->type_name("N");
  app.add_option("--failing-engine", chosen.failing_engines, "Each launch of this engine fails")
      ->type_name("N");
  app.add_flag("--show-launches", chosen.shows_launches,
               "Print the engine of each convolution that is accepted");
  text_option("--driver", "none|stub|mismatch|X.Y", "A broken driver, or the CUDA version that it offers",
              [&](const std::string& text) { sim::parse_driver(text, setup); });
  app.add_option("--kernel-module", setup.kernel_module, "The release of the kernel module")
      ->type_name("VERSION");
  app.add_flag("--busy", setup.busy, "Another process has the device in exclusive compute mode");
  app.add_flag("--no-compute{false}", setup.compute, "Check bounds and coverage, but move no data");
  app.add_flag("--no-nvml{false}", setup.nvml, "Leave NVML out");
  app.add_flag("--no-pools{false}", setup.memory_pools, "The device has no memory pools");
  app.footer(
      "The command follows `--`. Its exit status is passed on, but is 70 after misuse of CUDA or cuDNN,\n"
      "and 69 if it needs what is not simulated.");
}

// Joins the variable's value to `before` and `after`, leaving out what is empty.
void surround(const char* variable, const std::string& before, const std::string& after) {
  const char* old = std::getenv(variable);
  std::string joined;
  for (const auto& part : {before, std::string{old != nullptr ? old : ""}, after}) {
    if (!part.empty()) joined += (joined.empty() ? "" : ":") + part;
  }
  setenv(variable, joined.c_str(), 1);
}

void prepare_environment(const sim::options& chosen) {
  const auto libraries = fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib";
  const auto simulator = libraries / "libconvguard_sim.so";
  if (!fs::exists(simulator)) throw std::invalid_argument(simulator.string() + " has not been built");

  const auto& setup = chosen.setup;
  const auto add_folder = [&](const std::string& name) {
    surround("LD_LIBRARY_PATH", libraries / "sim" / name, "");
  };
  if (setup.driver == sim::driver_state::stub) {
    add_folder("stubs");
  } else if (setup.driver != sim::driver_state::none) {
    add_folder("driver-" + sim::driver_release(setup));
    if (setup.nvml) add_folder("nvml");
  }
  // A sanitizer's dlopen forgets the caller's run path, by which cuDNN finds its parts.
  surround("LD_LIBRARY_PATH", "", SIM_SANITIZER_LIBRARY_PATH);

  // LD_PRELOAD has no way to quote, so an awkward path is reached through the library path.
  const bool awkward = simulator.string().find(' ') != std::string::npos;
  if (awkward) surround("LD_LIBRARY_PATH", "", libraries);
  surround("LD_PRELOAD", "", awkward ? simulator.filename() : simulator);
  surround("ASAN_OPTIONS", "verify_asan_link_order=0", "");
  setenv(sim::options_variable, sim::encode(chosen).c_str(), 1);
}

}  // namespace

int main(int argc, char** argv) try {
  char** const end = argv + argc;
  char** const separator = std::find(argv, end, std::string_view{"--"});

  sim::options chosen;
  CLI::App app{"Runs a command on a simulated GPU: convguard-sim [OPTIONS] -- COMMAND...", "convguard-sim"};
  describe(app, chosen);
  try {
    app.parse(static_cast<int>(separator - argv), argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ExtrasError&) {
    if (separator != end) throw;
  }
  if (end - separator < 2) throw std::invalid_argument("give the command to run after `--`");

  sim::validate(chosen.setup, sim::load_card(chosen.setup.gpu));
  if (!sim::is_built_in_card(chosen.setup.gpu)) chosen.setup.gpu = fs::absolute(chosen.setup.gpu);
  prepare_environment(chosen);

  // `env LD_PRELOAD=...` replaces the variable, and would start its program without the simulator.
  std::string preload;
  for (char** word = separator + 2; word != end && fs::path{separator[1]}.filename() == "env"; ++word) {
    if (std::string_view{*word}.rfind("LD_PRELOAD=", 0) != 0) continue;
    preload = std::string{*word} + ":" + std::getenv("LD_PRELOAD");
    *word = preload.data();
    break;
  }
  execvp(separator[1], separator + 1);
  throw std::invalid_argument(std::string{"cannot run "} + separator[1] + ": " + std::strerror(errno));
} catch (const std::exception& error) {
  std::cerr << "convguard-sim: " << error.what() << "\nSee convguard-sim --help.\n";
  return bad_usage;
}
