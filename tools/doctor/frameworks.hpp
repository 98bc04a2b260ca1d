// Finds the frameworks of an environment, and what each will ask the loader for.
//
// A framework is any package with a binary that links cuDNN or cuBLAS, or that holds the name of their first
// function and so opens them at run time. None is known by name.
#pragma once

#include <string>
#include <vector>

#include "binary.hpp"
#include "lists.hpp"
#include "nvidia_libraries.hpp"
#include "packages.hpp"

namespace doctor {

struct needed_library {
  const nvidia_library* library = nullptr;
  std::vector<std::string> names;  ///< Any of these files will do.
  bool linked = false;             ///< Otherwise it is opened at run time.
  run_paths paths;                 ///< Of the binary that asks, with what Python and its importer hand down.
};

struct framework {
  /// Packages that are released together, as a plug-in and its library are, count as one.
  package described;
  std::vector<needed_library> needs;
  std::vector<std::string> preloaded;  ///< Files that its Python code loads by their path first.
  std::vector<std::string> python_rpath;
  std::vector<std::string> damaged;  ///< Its own binaries that are lost or cut short.
  int cuda_version = 0;              ///< As CUDART_VERSION counts; 0 if nothing tells.
  int least_cudnn = 0;               ///< As CUDNN_VERSION counts; 0 if nothing tells.

  [[nodiscard]] const needed_library* need_of(const nvidia_library* library) const;
  /// "torch 2.16.0".
  [[nodiscard]] std::string title() const;
};

struct survey {
  environment examined;
  std::vector<framework> frameworks;
  /// Packages that use cuDNN or cuBLAS only once a framework has loaded them, and are not judged.
  std::vector<std::string> extensions;
};

survey find_frameworks(environment examined);

/// The package's requirement for that library, or null.
const requirement* requirement_for(const package& user, const nvidia_library& library);

/// Reads "9", "9.1" or "9.1.0.70"; 0 if it is no version.
int parse_cudnn_version(std::string_view text);

}  // namespace doctor
