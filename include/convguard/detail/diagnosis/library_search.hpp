// Looks for one library as cuDNN does, and records how that went.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <convguard/core/facts.hpp>
#include <convguard/detail/diagnosis/loader_error.hpp>
#include <convguard/detail/diagnosis/release.hpp>

namespace convguard::detail {

/// Loads `library.path` if `load` is set and that is safe, and notes the outcome.
inline void* inspect(facts::library& library, bool load) {
  using state = facts::library_state;
  if (os::is_truncated(library.path)) {
    library.state = state::damaged;
    library.error = "the file is truncated";
    library.needed_by = facts::need::everything;  // cuDNN would load it, and crash
    return nullptr;
  }
  library.state = state::ok;
  if (!load) return nullptr;
  const os::library loaded = os::load_library(library.path);
  library.error = loaded.error;
  library.lacking = loaded.lacking;
  if (loaded.handle != nullptr) return loaded.handle;
  if (is_refusal_by_host(loaded.error)) {
    library.state = state::blocked;
    library.lacking.clear();
    return nullptr;
  }
  if (std::string owner = owner_of_symbol(loaded.error); !owner.empty()) library.lacking = std::move(owner);
  library.state = !library.lacking.empty() ? state::lacks_dependency
                  : loaded.lacks_symbol    ? state::other_release
                                           : state::damaged;
  return nullptr;
}

struct library_search {
  void* loader = nullptr;   ///< The library that does the asking: its run path counts, not the program's.
  std::string version;      ///< "9.19.0" asks for .so.9.19.0, .so.9.19, .so.9 and .so, in that order.
  bool unversioned = true;  ///< Whether plain .so will do.

  /// Fills in `library`, and returns its handle if it is loaded now.
  CONVGUARD_COLD void* find(facts::library& library, std::string_view stem, bool load) const {
    library.name = os::library_name(stem, std::string_view(version).substr(0, version.find('.')));
    library.state = facts::library_state::missing;
    library.path.clear();
    for (std::string_view suffix = version;;
         suffix = contains(suffix, ".") ? suffix.substr(0, suffix.rfind('.')) : "") {
      const std::string name = os::library_name(stem, suffix);
      void* handle = os::loaded_library(name);
      facts::library found = library;
      found.path = handle != nullptr ? os::library_path(handle) : os::find_library(name, loader);
      if (!found.path.empty()) {
        handle = inspect(found, load || handle != nullptr);
        // cuDNN goes on to the next name after a failure; the first is the one to report.
        const bool ok = found.state == facts::library_state::ok;
        if (ok || library.path.empty()) library = found;
        if (ok || os::is_truncated(found.path)) return handle;
      }
      if (suffix.empty() || !(unversioned || contains(suffix, "."))) return nullptr;
    }
  }
};

/// The stems of the libraries named in a binary that begin with `prefix`, such as "cudnn_engines_".
/// This is how the needs of a release newer than convguard are learnt. It reads the whole file.
CONVGUARD_COLD inline std::vector<std::string> libraries_named_in(const std::string& path,
                                                                  const char* prefix) {
  constexpr std::size_t overlap = 64;
  std::vector<std::string> stems;
  const os::file stream = os::open_file(path);
  std::string window(std::size_t{1} << 20, '\0');
  const std::string_view text = window;
  while (stream && std::fread(&window[overlap], 1, window.size() - overlap, stream.get()) > 0) {
    for (std::size_t at = 0; (at = text.find(prefix, at)) != std::string_view::npos; ++at) {
      const std::string_view name = text.substr(at, overlap);
      const std::string_view stem = name.substr(0, std::min(name.find(".so"), name.find("64_")));
      bool wanted = stem.size() < name.size() && stem.find_first_of({"\0 /.", 4}) == std::string_view::npos;
      for (const std::string& known : stems) wanted = wanted && known != stem;
      if (wanted) add_line(stems, {stem});
    }
    std::memcpy(window.data(), &window[window.size() - overlap], overlap);
  }
  return stems;
}

}  // namespace convguard::detail
