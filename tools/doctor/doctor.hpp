// What the parts of convguard-doctor share.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <convguard/core/report.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>

#include "frameworks.hpp"
#include "verdict.hpp"

// What to expect when nothing else says, as CUDNN_VERSION and CUDART_VERSION count. 0 accepts any.
#ifndef DOCTOR_CUDNN_VERSION
#define DOCTOR_CUDNN_VERSION 0
#endif
#ifndef DOCTOR_CUDA_VERSION
#define DOCTOR_CUDA_VERSION 0
#endif

namespace doctor {

namespace cg = convguard;

struct options {
  std::string environment;  ///< The prefix of a Python or conda environment; empty for the loader's view.
  std::string python;       ///< That environment's, if it was named.
  int built_against = -1;   ///< A cuDNN version; 0 accepts any, and -1 leaves it to be found out.
  int device = 0;
  bool json = false;
  bool colour = false;
  /// Stages that brought an earlier child down, with what happened. They are not tried again.
  std::map<std::string, std::string> fatal_stages;
};

/// Whose libraries one check-up is about.
struct subject {
  const environment& examined;
  const framework* user;  ///< Null for a program that takes what the environment and the library path offer.
};

/// The libraries that the subject would have.
struct libraries {
  void* cudnn = nullptr;
  void* runtime = nullptr;
};

struct check_up {
  cg::report report;  ///< Holds the facts, the calls that failed, and the proof's own finding.
  cg::detail::symptom symptom;
  std::vector<cg::facts::library> needs;  ///< One for each of the framework's.
  std::string built_against_source;       ///< Who expects `facts.cudnn.header_version`.
  std::string proof;                      ///< What was shown to work; empty if nothing was.
  bool proof_tried = false;
  std::vector<fault> findings;     ///< In the order to fix them.
  std::vector<std::string> notes;  ///< Worth knowing, and no fault.
};

struct command_line {
  options asked;
  unsigned seconds = 120;  ///< How long a child may take.
  bool as_child = false;
  std::string reply;  ///< The help or the version, if that is all that was asked for.
};

/// Its message names the option.
struct usage_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// arguments.cpp
/// `arguments` are without the program's name. Throws `usage_error`.
command_line parse_arguments(std::vector<std::string> arguments);

// needs.cpp
/// Loads what the framework needs, as it would. Fills in `needs`, and the paths of cuDNN and the runtime.
libraries load_needs(check_up& result, const framework& user);
/// Adds a finding for the needs other than cuDNN that are not met, and says whose the other findings are.
void judge_needs(check_up& result, const subject& whose);

// libraries.cpp
void expect_cudnn(check_up& result, const subject& whose, const options& asked);
/// Without a framework: loads the environment's cuDNN, or else the one on the library path.
libraries load_any_cudnn(cg::facts& known, const std::string& prefix);
/// Without a framework: loads the runtime that goes with that cuDNN. A program may have its own built in.
void* load_any_runtime(cg::facts& known, const std::string& prefix);
/// Has libcudnn load its parts, as it does for a program. It aborts if it cannot.
void let_cudnn_load_parts(void* front);
/// Whether the facts account for that abort, once what cuDNN's `last_words` tell is added to them.
bool explain_abort(cg::facts& known, std::string_view last_words);
void examine_parts(cg::facts::cudnn_info& cudnn, void* front);

// proof.cpp
/// Creates a handle and runs one checked convolution. A failure is left in `result`.
void prove(check_up& result, const libraries& loaded, int device);

// cure.cpp
/// Gives the findings that a command can cure that command.
void add_commands(check_up& result, const subject& whose);

// examination.cpp
/// Does all the work, in this process. `announce` is told each stage before it starts.
check_up examine(const subject& whose, const options& asked, void (*announce)(const char* stage));

// checklist.cpp
verdict to_verdict(const check_up& result, const subject& whose, bool colour);

// summary.cpp
/// `verdicts` has one for each framework, or a single one if there is none.
std::string to_text(const survey& found, const std::vector<verdict>& verdicts, bool colour);
std::string to_json(const survey& found, const std::vector<verdict>& verdicts);

}  // namespace doctor
