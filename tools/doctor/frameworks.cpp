#include "frameworks.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <convguard/detail/diagnosis/facts_text.hpp>
#include <convguard/detail/diagnosis/gather_machine.hpp>

namespace doctor {
namespace {

using namespace convguard::detail;

bool links(const binary& user, const nvidia_library& library) {
  return any(user.linked, [&](const std::string& name) { return library_named(name) == &library; });
}

bool opens(const binary& user, const nvidia_library& library) {
  const auto names_it = [&library](const std::string& text) {
    return text == library.entry_point || (&library == cudnn_library && library_named(text) == &library);
  };
  return library.entry_point != nullptr && !links(user, library) && any(user.mentions, names_it);
}

bool uses(const binary& user, const nvidia_library& library) {
  return links(user, library) || opens(user, library);
}

bool is_nvidias(const package& p) {
  return starts_with(p.name, "nvidia") || starts_with(p.name, "cuda-") ||
         any(nvidia_libraries, [&p](const nvidia_library& library) { return provides(p.name, library); });
}

/// A package that uses cuDNN or cuBLAS, with all its binaries.
struct candidate {
  package described;
  std::vector<binary> binaries;  ///< The one that is the framework comes first.
  bool merged = false;

  [[nodiscard]] const binary* own(std::string_view name) const {
    for (const binary& each : binaries) {
      if (os::name_of(each.path) == name) return &each;
    }
    return nullptr;
  }

  [[nodiscard]] bool uses_nvidia() const {
    return uses(binaries[0], *cudnn_library) || uses(binaries[0], *cublas_library);
  }

  /// The largest user of cuDNN leads. Smaller ones are optional back ends, such as onnxruntime's for
  /// TensorRT.
  void sort() {
    const auto rank = [](const binary& b) {
      return std::tuple(uses(b, *cudnn_library), uses(b, *cublas_library), b.bytes);
    };
    std::stable_sort(binaries.begin(), binaries.end(),
                     [&](const binary& a, const binary& b) { return rank(a) > rank(b); });
  }
};

std::vector<candidate> find_candidates(const environment& examined) {
  std::vector<candidate> found;
  for (const package& each : examined.packages) {
    if (is_nvidias(each) || each.name == "convguard") continue;  // our preload names cuDNN, and needs none
    candidate user{each, {}};
    for (const package::file& file : each.libraries) {
      const std::string_view name = os::name_of(file.path);
      std::error_code error;
      if (library_named(name) == nullptr && !starts_with(name, "libcudnn") && !starts_with(name, "libnv") &&
          !std::filesystem::is_symlink(std::filesystem::u8path(file.path), error))
        user.binaries.push_back(read_binary(file.path));
    }
    user.sort();
    // A binary that is lost tells nothing, but the requirements still do.
    if (!user.binaries.empty() &&
        (user.uses_nvidia() || (requirement_for(each, *cudnn_library) != nullptr && !each.is_intact())))
      found.push_back(std::move(user));
  }
  return found;
}

/// Whether `user` imports `base` first, and so finds NVIDIA's libraries already loaded.
bool builds_on(const candidate& user, const candidate& base) {
  const requirement* const needed = user.described.requirement_of(base.described.name);
  if (needed != nullptr && !needed->optional) return true;
  return any(user.binaries[0].linked,
             [&](const std::string& name) { return user.own(name) == nullptr && base.own(name) != nullptr; });
}

/// A plug-in of the same release takes its base's binaries, since it is the one whose requirements count.
void merge_releases(std::vector<candidate>& candidates) {
  for (candidate& user : candidates) {
    for (candidate& base : candidates) {
      if (&user == &base || user.merged || base.merged || user.described.version != base.described.version ||
          !builds_on(user, base) || requirement_for(base.described, *cudnn_library) != nullptr)
        continue;
      extend(user.binaries, base.binaries);
      extend(user.described.requirements, base.described.requirements);
      user.sort();
      base.merged = true;
    }
  }
  const auto is_merged = [](const candidate& c) { return c.merged; };
  candidates.erase(std::remove_if(candidates.begin(), candidates.end(), is_merged), candidates.end());
}

/// A binary's run paths, with those that it inherits from the module that links it and from Python.
run_paths paths_of(const binary& asking, const candidate& owner,
                   const std::vector<std::string>& python_rpath) {
  run_paths paths = asking.paths;
  std::set<const binary*> chain{&asking};
  for (const binary* child = &asking; child != nullptr;) {
    const std::string_view name = os::name_of(child->path);
    child = nullptr;
    for (const binary& each : owner.binaries) {
      if (child == nullptr && any(each.linked, [name](const std::string& n) { return n == name; }) &&
          chain.insert(&each).second)
        child = &each;
    }
    if (child != nullptr) extend(paths.rpath, child->paths.rpath);
  }
  extend(paths.rpath, python_rpath);
  return paths;
}

void add_linked(framework& found, const candidate& owner) {
  std::vector<const binary*> loaded{owner.binaries.data()};
  for (std::size_t i = 0; i < loaded.size(); ++i) {
    for (const std::string& name : loaded[i]->linked) {
      const nvidia_library* const library = library_named(name);
      if (library != nullptr && found.need_of(library) == nullptr)
        found.needs.push_back({library, {name}, true, paths_of(*loaded[i], owner, found.python_rpath)});
      const binary* const own = owner.own(name);
      if (own != nullptr && std::find(loaded.begin(), loaded.end(), own) == loaded.end())
        loaded.push_back(own);
    }
  }
}

/// The version that follows `key` in the package's record of its build, as in ('cuda_version', '11.2').
std::string recorded_version(const package& described, std::string_view key) {
  for (const std::string& path : described.build_records) {
    const std::string text = os::read_file(path);
    const std::size_t at = text.find(key);
    if (at == std::string::npos) continue;
    const std::string_view rest = std::string_view(text).substr(at + key.size(), 24);
    return std::string(
        leading_version(rest.substr(std::min(rest.size(), rest.find_first_not_of("'\",:= ")))));
  }
  return {};
}

int parse_cuda_version(std::string_view text) {
  const int major = parse_number<int>(take_until(text, ".")).value_or(0);
  return major < 10 || major > 99
             ? 0
             : major * 1000 + parse_number<int>(take_until(text, ".")).value_or(0) % 100 * 10;
}

int cuda_version_of(const framework& found, const binary& leading) {
  const auto suffix = [](std::string_view name) {
    return name.substr(std::min(name.size(), name.find(".so.") + 4));
  };
  for (const nvidia_library* library : {runtime_library, cublas_library}) {
    if (const needed_library* const linked = found.need_of(library))
      return parse_cuda_version(suffix(linked->names[0]));
  }
  for (const requirement& needed : found.described.requirements) {
    const bool counts_as_cuda = needed.name == "cuda-version" || needed.name == "cuda-toolkit" ||
                                provides(needed.name, *runtime_library);
    if (const int version = counts_as_cuda ? parse_cuda_version(needed.least()) : 0; version > 0)
      return version;
  }
  for (const requirement& needed : found.described.requirements) {
    const std::size_t tag = needed.name.rfind("-cu1");
    if (starts_with(needed.name, "nvidia-") && tag != std::string::npos)
      return parse_cuda_version(needed.name.substr(tag + 3) + ".8");
  }
  for (const std::string& name : leading.mentions) {
    if (library_named(name) == cublas_library && contains(name, ".so."))
      return parse_cuda_version(suffix(name));
  }
  return parse_cuda_version(recorded_version(found.described, "cuda_version"));
}

/// The names under which a binary opens a library. None if it holds the function's name for another reason,
/// as one with the runtime built in does: that shows when neither the file's name nor a requirement goes with
/// it.
std::vector<std::string> names_opened(const framework& found, const binary& asking,
                                      const nvidia_library& library) {
  const bool is_cudnn = &library == cudnn_library;
  const std::string suffix = !is_cudnn               ? suffix_under(library, found.cuda_version)
                             : found.least_cudnn > 0 ? concat({cudnn_major(found.least_cudnn)})
                                                     : "";
  const std::string expected = os::library_name(library.stem, suffix);
  std::vector<std::string> names;
  for (const std::string& name : asking.mentions) {
    if (library_named(name) == &library) names.push_back(name);
  }
  const bool declared = requirement_for(found.described, library) != nullptr ||
                        !recorded_version(found.described, "cuda_version").empty();
  if (declared && !suffix.empty() && std::find(names.begin(), names.end(), expected) == names.end())
    names.insert(names.begin(), expected);
  if (names.empty() && is_cudnn) {
    for (const char* major : {"9", "8", "7", ""}) names.push_back(os::library_name("cudnn", major));
  }
  return names;
}

void add_opened(framework& found, const candidate& owner) {
  for (const binary& asking : owner.binaries) {
    if (&asking != owner.binaries.data() && !opens(asking, *cudnn_library)) continue;
    for (const nvidia_library& library : nvidia_libraries) {
      if (!opens(asking, library) || found.need_of(&library) != nullptr) continue;
      std::vector<std::string> names = names_opened(found, asking, library);
      if (!names.empty())
        found.needs.push_back(
            {&library, std::move(names), false, paths_of(asking, owner, found.python_rpath)});
    }
  }
}

/// A package that comes with NVIDIA's wheels may load them from Python, before any of its binaries. Which
/// ones is read from its __init__.py files. A package for which the wheels are only an option leaves that to
/// the program.
void add_preloaded(framework& found, const environment& examined, const binary& leading) {
  const package& described = found.described;
  const bool comes_with_wheels =
      any(described.requirements,
          [](const requirement& r) { return !r.optional && starts_with(r.name, "nvidia-"); }) ||
      any(leading.paths.searched(), [](const std::string& folder) { return contains(folder, "/nvidia/"); });
  std::string code;
  for (std::string_view folder = os::folder_of(leading.path);
       comes_with_wheels && !described.site.empty() && folder.size() > described.site.size();
       folder = os::folder_of(folder))
    code += os::read_file(concat({folder, "/__init__.py"}), 1 << 20);

  std::multimap<std::size_t, std::string> in_order;
  for (const nvidia_library& library : nvidia_libraries) {
    const std::string stem = os::library_name(library.stem, "");
    // NVIDIA's cuda-pathfinder does this work for the packages that require it.
    const bool by_pathfinder =
        described.requirement_of("cuda-pathfinder") != nullptr && found.need_of(&library) != nullptr;
    const std::size_t at = std::min(code.find('"' + stem), code.find('\'' + stem));
    if (at == std::string::npos && !by_pathfinder) continue;
    std::vector<std::string> files;
    for (const std::string& site : examined.sites)
      expand(files, site, concat({wheel_folder(library, found.cuda_version / 1000), "/", stem, ".*"}));
    if (!files.empty()) in_order.emplace(at, files[0]);
  }
  for (auto& [at, file] : in_order) found.preloaded.push_back(std::move(file));
}

/// People delete optional back ends to save space, so a missing file counts only if something needs it.
std::vector<std::string> damaged_files(const candidate& owner) {
  std::vector<std::string> damaged;
  for (const binary& each : owner.binaries) {
    const std::string name(os::name_of(each.path));
    const auto links_it = [&name](const binary& user) { return has(user.linked, name); };
    if (os::is_truncated(each.path) ||
        (each.bytes == 0 && (!owner.uses_nvidia() || any(owner.binaries, links_it))))
      damaged.push_back(each.path);
  }
  return damaged;
}

framework framework_of(const candidate& owner, const environment& examined,
                       const std::vector<std::string>& python_rpath) {
  framework found{owner.described, {}, {}, python_rpath, damaged_files(owner), 0, 0};
  const requirement* const cudnn = requirement_for(found.described, *cudnn_library);
  found.least_cudnn = parse_cudnn_version(
      cudnn != nullptr ? cudnn->least() : recorded_version(found.described, "cudnn_version"));
  add_linked(found, owner);
  found.cuda_version = cuda_version_of(found, owner.binaries[0]);
  add_opened(found, owner);
  add_preloaded(found, examined, owner.binaries[0]);
  return found;
}

}  // namespace

int parse_cudnn_version(std::string_view text) {
  if (text.empty()) return 0;
  const auto next = [&text] {
    return text.empty() ? 0 : parse_number<int>(take_until(text, ".")).value_or(-1);
  };
  const int major = next();
  const int minor = next();
  const int patch = next();
  if (major < 1 || major > 99 || minor < 0 || minor > (major < 9 ? 9 : 99) || patch < 0 || patch > 99)
    return 0;
  return major * (major < 9 ? 1000 : 10000) + minor * 100 + patch;
}

const requirement* requirement_for(const package& user, const nvidia_library& library) {
  for (const requirement& needed : user.requirements) {
    if (provides(needed.name, library)) return &needed;
  }
  return nullptr;
}

const needed_library* framework::need_of(const nvidia_library* library) const {
  for (const needed_library& need : needs) {
    if (need.library == library) return &need;
  }
  return nullptr;
}

std::string framework::title() const {
  return concat({described.name, described.version.empty() ? "" : " ", described.version});
}

survey find_frameworks(environment examined) {
  survey found{std::move(examined), {}, {}};
  std::vector<candidate> candidates = find_candidates(found.examined);
  merge_releases(candidates);
  const std::vector<std::string> python_rpath = read_binary(os::real_path(found.examined.python)).paths.rpath;
  for (const candidate& user : candidates) {
    const auto is_base = [&user](const candidate& base) {
      return builds_on(user, base) && !builds_on(base, user);
    };
    framework examined_one =
        any(candidates, is_base) ? framework{} : framework_of(user, found.examined, python_rpath);
    if (examined_one.need_of(cudnn_library) != nullptr || examined_one.need_of(cublas_library) != nullptr ||
        !examined_one.damaged.empty()) {
      found.frameworks.push_back(std::move(examined_one));
    } else {
      found.extensions.push_back(user.described.name);
    }
  }
  return found;
}

}  // namespace doctor
