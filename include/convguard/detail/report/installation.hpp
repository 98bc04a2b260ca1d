// Checks the installation before the first call into cuDNN, which aborts the process on some broken ones.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <convguard/detail/diagnosis/diagnose.hpp>
#include <convguard/detail/diagnosis/gather_clues.hpp>
#include <convguard/detail/diagnosis/gather_cudnn.hpp>
#include <convguard/detail/diagnosis/gather_gpu.hpp>
#include <convguard/detail/diagnosis/gather_machine.hpp>
#include <convguard/detail/os/process.hpp>
#include <convguard/detail/problem/refuse.hpp>

namespace convguard::detail {

/// A library that is linked statically is null. A version that is not known is 0.
struct linked_libraries {
  void* runtime = nullptr;
  void* cudnn = nullptr;
  int runtime_header_version = 0;
  int cudnn_header_version = 0;
  bool opens_cudnn = false;  ///< Then a null `cudnn` is one that has not been opened yet.
};

#if defined(CONVGUARD_DETAIL_PRELOAD)
/// The preload works with whatever its program has loaded.
linked_libraries find_linked_libraries();
#else
CONVGUARD_COLD inline linked_libraries find_linked_libraries() {
  linked_libraries linked{os::loaded_library(os::library_name("cudart", concat({CUDART_VERSION / 1000}))),
                          os::loaded_library(os::library_name("cudnn", concat({CUDNN_MAJOR}))),
                          CUDART_VERSION};
#if !defined(CONVGUARD_DETAIL_ANY_CUDNN_MINOR)  // for our programs that must run on any cuDNN 9
  linked.cudnn_header_version = CUDNN_VERSION;
#endif
#if defined(CONVGUARD_DETAIL_OPENS_CUDNN)
  linked.opens_cudnn = true;
#endif
  return linked;
}
#endif

/// Null, with the reason in `cudnn`, if it is not found or does not load.
CONVGUARD_COLD inline void* open_cudnn(facts::cudnn_info& cudnn) {
  facts::library front;
  front.name = os::library_name("cudnn", concat({CUDNN_MAJOR}));
  front.needed_by = facts::need::everything;
  front.path = os::find_library(front.name, nullptr);
  // Where convguard is part of a library, that library's run path may lead to it.
  void* const opened = front.path.empty() ? os::load_library(front.name).handle : inspect(front, true);
  if (opened == nullptr && front.path.empty()) cudnn.searched = os::search_folders(nullptr);
  if (opened == nullptr && !front.path.empty()) cudnn.libraries.push_back(front);
  return opened;
}

/// The libraries of this process. They cannot change once loaded, so they are examined once.
struct installation {
  facts known;
  findings found;

  CONVGUARD_COLD installation() {
    gather_machine(known);
    const linked_libraries linked = find_linked_libraries();
    known.runtime.header_version = linked.runtime_header_version;
    known.runtime.path = os::library_path(linked.runtime);
    if (call_by_name(linked.runtime, "cudaRuntimeGetVersion", &known.runtime.version) != 0)
      known.runtime.version = linked.runtime_header_version;

    facts::cudnn_info& cudnn = known.cudnn;
    cudnn.examined = true;
    cudnn.header_version = linked.cudnn_header_version;
    void* const front = linked.cudnn == nullptr && linked.opens_cudnn ? open_cudnn(cudnn) : linked.cudnn;
    if (front != nullptr) examine_cudnn(cudnn, front, CUDNN_MAJOR);
    if (!is_unusable(cudnn)) {
      cudnn.version = static_cast<int>(cudnnGetVersion());
      cudnn.cuda_version = static_cast<int>(cudnnGetCudartVersion());
    }
    if (known.runtime.version == 0) known.runtime.version = cudnn.cuda_version / 1000 * 1000;
    symptom s;
    if (is_unusable(cudnn) || cudnn.lacks_precompiled_engines || lacks_an_engine_library(cudnn))
      s.clues = gather_clues(known);
    judge_libraries(found, known, s);
  }
};

inline const installation& this_installation() {
  // Never destroyed, so that a failure in a static destructor can still be explained.
  static const installation* const examined = new installation;
  return *examined;
}

/// What is known of the libraries, and of the machine as it is now.
inline facts installed_facts() {
  facts known = this_installation().known;
  gather_machine(known);
  return known;
}

/// Throws environment_error, each time it is called, if cuDNN would abort or cannot work.
/// It leaves the driver alone, unless that is what a part of cuDNN lacks.
CONVGUARD_DETAIL_OPAQUE inline void preflight() {
  const os::no_cancellation_scope reads_files;
  if (this_installation().found.blocking.empty()) return;
  report r;
  r.facts = installed_facts();
  gather_in_time(r.facts, gather_copies, "other copies of CUDA and cuDNN");
  const auto& libraries = r.facts.cudnn.libraries;
  const auto lacks_driver = [](const facts::library& library) { return library.lacking == linux_driver; };
  if (std::any_of(libraries.begin(), libraries.end(), lacks_driver)) {
    r.facts.device_in_use = 0;
    gather_gpu(r.facts);
  }
  symptom s;
  s.clues = gather_clues(r.facts);
  diagnose(r, s);
  // A limit may have been lifted since, but cuDNN does not load its parts again.
  if (r.cause == cause::unknown) {
    static_cast<finding&>(r) = this_installation().found.blocking[0];
    r.kind = error_kind::environment;
  }
  raise(std::move(r));
}

/// What works, but not as well as it should.
inline const std::vector<finding>& preflight_warnings() { return this_installation().found.lesser; }

}  // namespace convguard::detail
