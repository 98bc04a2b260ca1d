// Finds the cuDNN and the CUDA runtime that a program or an environment would load, and examines them.
#include <algorithm>
#include <string>
#include <vector>

#include <convguard/detail/diagnosis/gather_cudnn.hpp>
#include <convguard/detail/diagnosis/gather_machine.hpp>

#include "doctor.hpp"

namespace doctor {
namespace {

using namespace cg::detail;
using need = cg::facts::need;
using library_state = cg::facts::library_state;

std::vector<std::string> folders_of(const options& asked) {
  return asked.environment.empty() ? std::vector<std::string>() : library_folders(asked.environment);
}

/// The first of `names` in the environment's own folders, or else on the library path.
std::string find_first(const std::vector<std::string>& names, const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) {
    for (const std::string& name : names) {
      if (os::exists(concat({folder, "/", name}))) return concat({folder, "/", name});
    }
  }
  for (const std::string& name : names) {
    if (std::string path = os::find_library(name, nullptr); !path.empty()) return path;
  }
  return {};
}

/// PyTorch and TensorFlow name the cuDNN that they were built with in their package's requirements.
int required_by(const std::string& metadata_file) {
  const std::string metadata = os::read_file(metadata_file);
  for (std::string_view rest = metadata; !rest.empty();) {
    std::string_view line = take_until(rest, "\n");
    if (!starts_with(line, "Requires-Dist: nvidia-cudnn")) continue;
    line = take_until(line, ";");
    const std::size_t bound = std::min(line.find("=="), line.find(">="));
    if (bound != std::string_view::npos)
      return parse_cudnn_version(leading_version(trimmed(line.substr(bound + 2))));
  }
  return 0;
}

void expect_from_environment(check_up& result, const std::string& prefix) {
  std::vector<std::string> records;
  for (const char* site :
       {"lib/python*/site-packages/", "lib/python*/dist-packages/", "Lib/site-packages/", ""}) {
    for (const char* package : {"torch-*/METADATA", "tensorflow-*/METADATA"})
      expand(records, prefix, concat({site, package}));
  }
  for (const std::string& metadata : records) {
    const int version = required_by(metadata);
    if (version <= result.report.facts.cudnn.header_version) continue;
    result.report.facts.cudnn.header_version = version;
    const std::string_view package = os::name_of(os::folder_of(metadata));
    result.built_against_source = package.substr(0, package.rfind(".dist-info"));
  }
}

/// Loads a part that other programs than convguard need, and has it compare its release with the others'.
void examine_part(cg::facts::cudnn_info& cudnn, const library_search& search, const char* stem,
                  need needed_by, const char* version_check) {
  void* const part = record(cudnn, search, stem, needed_by, true);
  auto* const check = part != nullptr ? os::symbol<int()>(part, version_check) : nullptr;
  const int mismatch = cudnn_major(cudnn.version) == 8 ? 14 : cudnn_abi::status_sublibrary_version_mismatch;
  if (check == nullptr || check() != mismatch) return;
  for (cg::facts::library& library : cudnn.libraries) {
    if (library.path == os::library_path(part)) library.state = library_state::other_release;
  }
}

void examine_cudnn_9(cg::facts::cudnn_info& cudnn, void* front, int major) {
  examine_cudnn(cudnn, front, major);
  if (is_unusable(cudnn)) return;
  const library_search search{front, cudnn_text(cudnn.version)};
  examine_part(cudnn, search, "cudnn_ops", need::legacy_calls, "cudnnOpsVersionCheck");
  examine_part(cudnn, search, "cudnn_cnn", need::legacy_calls, "cudnnCnnVersionCheck");
  examine_part(cudnn, search, "cudnn_adv", need::legacy_calls, "cudnnAdvVersionCheck");
}

void examine_cudnn_8(cg::facts::cudnn_info& cudnn, void* front) {
  cudnn.version = ask_version(front, "cudnnGetVersion");  // libcudnn 8 answers this one itself
  const library_search search{front, "8", false};
  void* const base = record(cudnn, search, "cudnn_ops_infer", need::everything, true);
  if (base == nullptr) return;
  const int base_version = ask_version(base, "cudnnGetVersion");
  if (base_version != 0 && base_version != cudnn.version) {
    cudnn.libraries[0].state = library_state::other_release;
    cudnn.libraries[0].release = cudnn_text(base_version);
  }
  cudnn.cuda_version = ask_version(base, "cudnnGetCudartVersion");
  examine_part(cudnn, search, "cudnn_cnn_infer", need::everything, "cudnnCnnInferVersionCheck");
  examine_part(cudnn, search, "cudnn_ops_train", need::legacy_calls, "cudnnOpsTrainVersionCheck");
  examine_part(cudnn, search, "cudnn_cnn_train", need::legacy_calls, "cudnnCnnTrainVersionCheck");
  // Early releases have cuBLAS built in; later ones load it by name.
  for (const std::string& stem : libraries_named_in(cudnn.libraries[0].path, "cublas")) {
    if (stem == "cublas" || stem == "cublasLt")
      record(cudnn, {base, concat({cudnn.cuda_version / 1000}), false}, stem, need::everything, true);
  }
}

void* load_cudnn(cg::facts::cudnn_info& cudnn) {
  cg::facts::library file;
  file.path = cudnn.path;
  file.name = os::name_of(cudnn.path);
  void* const front = inspect(file, true);
  if (front == nullptr) {
    cudnn.libraries.push_back(file);
    return nullptr;
  }
  // The name may be a link that someone made by hand, so the major version is told by what is inside.
  if (os::symbol_address(front, "cudnnGraphVersionCheck") != nullptr) {
    const std::string_view digits = std::string_view(file.name).substr(
        file.name.find_last_of("._", file.name.find_last_of("0123456789")) + 1);
    examine_cudnn_9(cudnn, front, std::max(9, parse_number<int>(leading_version(digits)).value_or(9)));
  } else if (os::symbol_address(front, "cudnnOpsInferVersionCheck") != nullptr) {
    examine_cudnn_8(cudnn, front);
  } else {
    cudnn.version = ask_version(front, "cudnnGetVersion");
    cudnn.cuda_version = ask_version(front, "cudnnGetCudartVersion");
    file.state = library_state::damaged;
    file.error = "it has no cudnnGetVersion";
    if (cudnn.version == 0) cudnn.libraries.push_back(file);
  }
  return front;
}

/// The runtime of the CUDA that cuDNN was built for. Programs may have theirs linked in, so none is no fault.
void* load_runtime(cg::facts& known, const std::vector<std::string>& folders) {
  const int wanted = known.cudnn.cuda_version > 0 ? known.cudnn.cuda_version : DOCTOR_CUDA_VERSION;
  const int major = wanted / 1000;
  std::vector<std::string> names{os::library_name("cudart", major >= 12   ? concat({major})
                                                            : major == 11 ? "11.0"
                                                                          : cuda_text(wanted))};
  if (known.cudnn.cuda_version == 0) {
    for (const char* version : {"13", "12", "11.0", "10.2", "10.1", "10.0"})
      names.push_back(os::library_name("cudart", version));
  }
  cg::facts::library file;
  file.path = find_first(names, folders);
  void* const runtime = file.path.empty() ? nullptr : inspect(file, true);
  if (runtime == nullptr) return nullptr;
  known.runtime.path = file.path;
  auto* const ask = os::symbol<int(int*)>(runtime, "cudaRuntimeGetVersion");
  if (ask != nullptr && ask(&known.runtime.version) == 0) return runtime;
  // Old runtimes do not answer without a driver.
  const std::string release = release_of(file.path);
  std::string_view rest = release;
  known.runtime.version = parse_number<int>(take_until(rest, ".")).value_or(0) * 1000;
  known.runtime.version += parse_number<int>(take_until(rest, ".")).value_or(0) * 10;
  return runtime;
}

}  // namespace

int parse_cudnn_version(std::string_view text) {
  const auto next = [&text] {
    return text.empty() ? 0 : cg::detail::parse_number<int>(take_until(text, ".")).value_or(-1);
  };
  const int major = next();
  const int minor = next();
  const int patch = next();
  if (major < 1 || major > 99 || minor < 0 || minor > (major < 9 ? 9 : 99) || patch < 0 || patch > 99)
    return 0;
  return major * (major < 9 ? 1000 : 10000) + minor * 100 + patch;
}

void locate_cudnn(check_up& result, const options& asked) {
  cg::facts::cudnn_info& cudnn = result.report.facts.cudnn;
  if (asked.built_against >= 0) {
    cudnn.header_version = asked.built_against;
    result.built_against_source = "--built-against";
  } else if (asked.environment.empty()) {
    cudnn.header_version = DOCTOR_CUDNN_VERSION;
    result.built_against_source = "this build of convguard";
  } else {
    expect_from_environment(result, asked.environment);
  }
  std::vector<std::string> names;
  if (cudnn.header_version > 0)
    names.push_back(os::library_name("cudnn", concat({cudnn_major(cudnn.header_version)})));
  const std::vector<std::string> folders = folders_of(asked);
  cudnn.path = find_first(names, folders);
  if (!cudnn.path.empty()) return;
  for (const char* major : {"9", "8", "7", ""}) names.push_back(os::library_name("cudnn", major));
  cudnn.path = find_first(names, folders);
  if (!cudnn.path.empty()) return;
  cudnn.searched = folders;
  for (const std::string& folder : os::search_folders(nullptr)) cudnn.searched.push_back(folder);
}

libraries examine_libraries(cg::facts& known, const options& asked) {
  const std::vector<std::string> folders = folders_of(asked);
  // Frameworks load these from their own wheels before cuDNN asks for them by name.
  for (const char* stem : {"cublasLt", "cublas", "nvrtc"}) {
    const std::string pattern = os::library_name(stem, "*");
    for (const std::string& folder : folders) {
      for (const std::string& name : os::list_folder(folder, pattern.substr(0, pattern.find('*')))) {
        const std::string path = concat({folder, "/", name});
        if (contains(folder, "nvidia") && !os::is_truncated(path)) os::load_library(path);
      }
    }
  }
  libraries loaded;
  known.cudnn.examined = true;
  if (!known.cudnn.path.empty()) loaded.cudnn = load_cudnn(known.cudnn);
  loaded.runtime = load_runtime(known, folders);
  return loaded;
}

}  // namespace doctor
