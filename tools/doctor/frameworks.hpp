// The frameworks of an environment, and what each needs from the loader.
//
// A framework is one that the doctor knows by name, or any package with a binary that links cuDNN or cuBLAS
// or holds the name of their first function. Its needs come from a run, and otherwise from its binaries.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "binary.hpp"
#include "known_frameworks.hpp"
#include "lists.hpp"
#include "nvidia_libraries.hpp"
#include "packages.hpp"
#include "run.hpp"

namespace doctor {

struct needed_library {
  const nvidia_library* library = nullptr;
  std::vector<std::string> names;  ///< Any of these files will do.
  bool linked = false;             ///< Otherwise it is opened at run time.
  run_paths paths;                 ///< Of the binary that asks, with what Python and its importer hand down.
  std::string loaded_from{};       ///< In a run.
  bool was_refused = false;        ///< In a run.
  std::string error{};             ///< The loader's words for that.
};

struct framework {
  const known_framework* known = nullptr;
  package described;             ///< Of the packages that it consists of, the one that a cure is about.
  std::vector<package> members;  ///< All of those.
  std::string program;           ///< In place of a package, for a program that has loaded none.
  std::string kernels;           ///< The binary that holds its kernels; empty for a build for the CPU.
  std::vector<needed_library> needs;
  std::vector<std::string> preloaded;  ///< Files that are loaded before the loader is asked for any.
  std::vector<std::string> python_rpath;
  std::vector<std::string> damaged;  ///< Its own binaries that are lost or cut short.
  int cuda_version = 0;              ///< As CUDART_VERSION counts; 0 if nothing tells.
  int least_cudnn = 0;               ///< As CUDNN_VERSION counts; 0 if nothing tells.
  std::optional<run> ran;

  [[nodiscard]] const needed_library* need_of(const nvidia_library* library) const;
  [[nodiscard]] bool is(std::string_view module) const { return known != nullptr && module == known->module; }
  [[nodiscard]] bool worked() const { return ran && ran->worked(); }
  [[nodiscard]] bool is_cpu_build() const;
  /// The entry of `bad_pairings` for this release and that cuDNN, or null.
  [[nodiscard]] const bad_pairing* pairing_with(int cudnn_version) const;
  /// "torch 2.16.0".
  [[nodiscard]] std::string title() const;
};

struct survey {
  environment examined;
  std::vector<framework> frameworks;
  std::vector<std::string> unchecked;  ///< Other packages that use cuDNN or cuBLAS.
  std::vector<framework>
      bystanders{};  ///< Those that a program's run is not about. A cure must suit them too.
};

/// Packages that are one framework, with all their binaries.
struct candidate {
  const known_framework* known = nullptr;
  std::vector<package> members;
  std::vector<binary> binaries;  ///< The one that is the framework comes first.

  [[nodiscard]] const binary* own(std::string_view name) const;
  [[nodiscard]] bool uses_nvidia() const;
};

// frameworks.cpp
/// With `all_users`, a package that builds on another framework, or that is there beside one, counts too.
survey find_frameworks(environment examined, bool all_users = false);

/// The package's requirement for that library, or null.
const requirement* requirement_for(const package& user, const nvidia_library& library);

/// Reads "9", "9.1" or "9.1.0.70"; 0 if it is no version.
int parse_cudnn_version(std::string_view text);

// prediction.cpp
bool uses(const binary& user, const nvidia_library& library);
/// Fills in the needs and versions that the binaries show.
void predict_needs(framework& found, const candidate& owner, const environment& examined);
/// From the names of the libraries that it needs; 0 if they do not tell.
int cuda_version_in_names(const framework& found);

// observation.cpp
/// Replaces the prediction with what the run showed.
void observe(framework& user, run ran);
/// Leaves in `found` the one framework that a program's run is about.
void observe_program(survey& found, run ran);

}  // namespace doctor
