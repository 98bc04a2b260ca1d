// What the parts of convguard-doctor share.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <convguard/core/report.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>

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
  int built_against = -1;   ///< A cuDNN version; 0 accepts any, and -1 leaves it to be found out.
  int device = 0;
  bool json = false;
  bool colour = false;
  /// Stages that brought an earlier child down, with what happened. They are not tried again.
  std::map<std::string, std::string> fatal_stages;
};

/// The libraries that a program in the examined setting would have.
struct libraries {
  void* cudnn = nullptr;
  void* runtime = nullptr;
};

struct check_up {
  cg::report report;  ///< Holds the facts, the calls that failed, and the proof's own finding.
  cg::detail::symptom symptom;
  std::string built_against_source;  ///< Who expects `facts.cudnn.header_version`.
  std::string proof;                 ///< What was shown to work; empty if nothing was.
  bool proof_tried = false;
  std::vector<cg::finding> findings;  ///< In the order to fix them.
  std::vector<std::string> notes;     ///< Worth knowing, and no fault.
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

// libraries.cpp
/// Reads "9", "9.1" or "9.1.0.70"; 0 if it is no version.
int parse_cudnn_version(std::string_view text);
/// Finds libcudnn, and what it is expected to be. Nothing of NVIDIA's is run.
void locate_cudnn(check_up& result, const options& asked);
libraries examine_libraries(cg::facts& known, const options& asked);

// proof.cpp
/// Creates a handle and runs one checked convolution. A failure is left in `result`.
void prove(check_up& result, const libraries& loaded, int device);

// examination.cpp
/// Does all the work, in this process. `announce` is told each stage before it starts.
check_up examine(const options& asked, void (*announce)(const char* stage));

// checklist.cpp
std::string to_checklist(const check_up& result, bool colour);
std::string to_json(const check_up& result);

}  // namespace doctor
