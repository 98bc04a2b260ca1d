// Works out the one command that cures all of a subject's faults in its libraries.
#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include <convguard/detail/diagnosis/judge_device.hpp>
#include <convguard/detail/diagnosis/judge_libraries.hpp>

#include "doctor.hpp"
#include "installers.hpp"

namespace doctor {
namespace {

using namespace cg::detail;
using cg::cause;

/// The last cuDNN for cards before compute capability 7.5. It exists only for CUDA 12.
constexpr int last_for_old_cards = 91002;
constexpr const char* last_for_old_cards_text = "9.10.2.21";

/// Only the package index knows which release of a framework is built for which CUDA, so the last ones for
/// CUDA 12 are listed here. A framework that is not listed gets the same verdict, without a command.
struct cuda_12_build {
  const char* replaces;
  const char* requirement;
  const char* for_old_cards;
  const char* leftover;
};
constexpr std::array<cuda_12_build, 3> cuda_12_builds{{
    {"torch", "torch==2.10.0", "torch==2.7.1", nullptr},
    {"jax-cuda13-plugin", "jax[cuda12]", "jax[cuda12]", "jax-cuda13-pjrt"},
    {"onnxruntime-gpu", "onnxruntime-gpu[cuda,cudnn]==1.26.0", "onnxruntime-gpu[cuda,cudnn]==1.23.2",
     nullptr},
}};

/// Whether a package with that requirement has to change too, if `replacement` is installed.
bool is_upset_by(const requirement& needed, std::string_view replacement) {
  const auto numbers = [](std::string_view version) {
    std::array<int, 3> parts{};
    for (int& part : parts) part = parse_number<int>(take_until(version, ".")).value_or(0);
    return parts;
  };
  if (needed.optional) return false;
  return starts_with(needed.versions, "==") ||
         (contains(replacement, "==") &&
          numbers(needed.least()) > numbers(replacement.substr(replacement.find("==") + 2)));
}

bool is_about_cudnn(const fault& f) {
  return has(std::array{cause::cudnn_not_found, cause::cudnn_version_mismatch, cause::cudnn_incomplete,
                        cause::cudnn_mixed},
             f.cause);
}

class cure {
 public:
  cure(const check_up& result, const subject& whose)
      : result_(result),
        known_(result.report.facts),
        examined_(whose.examined),
        user_(whose.user),
        neighbour_(neighbour()) {
    const cg::facts::device* const device = device_in_use(known_);
    capability_ = device != nullptr ? device->compute_capability : 0;
    tool_ = neighbour_.name.empty() ? installer::apt : neighbour_.installer;
    cuda_ = (user_ != nullptr && user_->cuda_version > 0 ? user_->cuda_version
             : known_.cudnn.cuda_version > 0             ? known_.cudnn.cuda_version
                                                         : known_.runtime.version) /
            1000;
    if (cuda_ == 0) cuda_ = known_.driver.cuda_version >= 13000 ? 13 : 12;
    if (user_ == nullptr && has_old_card()) cuda_ = std::min(cuda_, 12);
    plan();
  }

  void apply_to(fault& f) const {
    const bool of_machine =
        f.cause == cause::gpu_unsupported || (f.cause == cause::driver_too_old && replaces_framework_);
    if (!of_machine && !is_about_cudnn(f) && f.cause != cause::dependency_missing) return;
    if (!obstacle_.empty()) {
      f.remedy = obstacle_;
      return;
    }
    f.command = to_command(changes_, tool_, examined_, neighbour_);
    if (!f.command.empty()) f.remedy = in_words();
  }

 private:
  /// The package whose installer is to be used: the framework, or else cuDNN's. Nameless if there is none.
  [[nodiscard]] package neighbour() const {
    if (user_ != nullptr) return user_->described;
    for (const package& each : examined_.packages) {
      if (provides(each.name, *cudnn_library)) return each;
    }
    return {};
  }

  [[nodiscard]] bool found(cause why) const {
    return any(result_.findings, [why](const fault& f) { return f.cause == why; });
  }
  [[nodiscard]] bool has_old_card() const { return capability_ > 0 && capability_ < 75; }

  void plan() {
    const bool uses_cudnn = user_ == nullptr || user_->need_of(cudnn_library) != nullptr;
    const bool card_refuses =
        has_old_card() &&
        (cuda_ >= 13 || (uses_cudnn && known_.cudnn.header_version / 100 > last_for_old_cards / 100));
    if (capability_ > 0 && capability_ < 50 && (cuda_ >= 12 || found(cause::gpu_unsupported))) return;
    if (user_ != nullptr && (card_refuses || (known_.driver.cuda_version / 1000 == 12 && cuda_ >= 13)))
      return replace_framework();
    if (found(cause::gpu_unsupported) && !has_old_card()) return;

    if (user_ != nullptr &&
        (!user_->damaged.empty() || (!examined_.twins_of(neighbour_).empty() && !neighbour_.is_intact())))
      restore(neighbour_, true);
    if (uses_cudnn && (any(result_.findings, is_about_cudnn) || found(cause::gpu_unsupported)))
      supply(*cudnn_library, cuda_);
    for (const cg::facts::library& file : result_.needs) supply_lacking(file);
    for (const cg::facts::library& file : known_.cudnn.libraries) {
      if (impact_of(file, known_, result_.symptom) != impact::none) supply_lacking(file);
    }
  }

  void replace_framework() {
    const auto build = std::find_if(cuda_12_builds.begin(), cuda_12_builds.end(),
                                    [this](const cuda_12_build& b) { return neighbour_.name == b.replaces; });
    const std::string wanted = concat(
        {"a build of ", neighbour_.name, " for CUDA 12", has_old_card() ? " that accepts cuDNN 9.10.2" : ""});
    replaces_framework_ = true;
    summary_ = concat({has_old_card() ? "" : "install a driver for CUDA 13 (release 580 or later), or else ",
                       "install ", wanted});
    if (tool_ == installer::conda) {
      changes_.install = {neighbour_.name, "cuda-version=12"};
      if (has_old_card()) changes_.install.emplace_back("cudnn<9.11");
      return;
    }
    if (build == cuda_12_builds.end() || !can_install(tool_, examined_)) {
      obstacle_ = summary_;
      return;
    }
    if (build->leftover != nullptr) changes_.uninstall = {neighbour_.name, build->leftover};
    // The installer takes 2.10.0+cu130 for 2.10.0, and would leave it in place.
    if (!neighbour_.is_on_index) add_once(changes_.uninstall, neighbour_.name);
    const char* const replacement = has_old_card() ? build->for_old_cards : build->requirement;
    changes_.install = {replacement};
    if (has_old_card() && neighbour_.name != "torch")
      add_line(changes_.install, {"nvidia-cudnn-cu12==", last_for_old_cards_text});
    for (const package& each : examined_.packages) {
      // These wheels for CUDA 12 and 13 share their folders, and torchvision fits only some releases of
      // torch.
      const auto shares_folder = [&each](const nvidia_library& library) {
        return !library.in_toolkit && provides(each.name, library);
      };
      const requirement* const needed = each.requirement_of(neighbour_.name);
      if (any(nvidia_libraries, shares_folder)) changes_.uninstall.push_back(each.name);
      if (needed == nullptr || !is_upset_by(*needed, replacement)) continue;
      if (contains(each.version, "+")) changes_.uninstall.push_back(each.name);
      changes_.install.push_back(each.name);
    }
    for (const needed_library& need : user_->needs) {
      // A build that finds its present wheels by itself will find the new ones too.
      if (!has(need.paths.searched(), concat({neighbour_.site, "/", wheel_folder(*need.library, cuda_)})))
        add_once(changes_.first_on_path, concat({neighbour_.site, "/", wheel_folder(*need.library, 12)}));
    }
  }

  /// For a library that does not load: supplies it, or what it lacks.
  void supply_lacking(const cg::facts::library& file) {
    if (file.state == cg::facts::library_state::ok || file.state == cg::facts::library_state::blocked) return;
    const std::string& name = file.lacking.empty() ? file.name : file.lacking;
    const nvidia_library* const library = library_named(name);
    if (name == "libcuda.so") return link_driver();
    if (library == nullptr || library == cudnn_library) return;
    int cuda = cuda_;  // cuDNN may be built for another CUDA than the framework
    for (const int major : {11, 12, 13}) {
      const auto fits = [&](int each) {
        return name == os::library_name(library->stem, suffix_under(*library, each * 1000 + 80));
      };
      if (!fits(cuda) && fits(major)) cuda = major;
    }
    supply(*library, cuda);
  }

  /// Some releases of cuDNN 8 ask for the name that only the driver's development package has.
  void link_driver() {
    const std::string folder = concat({os::environment("HOME"), "/.local/lib/libcuda"});
    changes_.commands = {
        "mkdir -p " + shell_quoted(folder),
        concat({"ln -sf ", shell_quoted(known_.driver.path), " ", shell_quoted(folder + "/libcuda.so")})};
    add_once(changes_.first_on_path, folder);
    summary_ = "give the driver's library its unversioned name in a folder on the library path";
  }

  void supply(const nvidia_library& library, int cuda) {
    if (tool_ == installer::apt) return supply_from_system(library, cuda);
    const std::string name = package_with(library, cuda);
    // A framework may bundle the library. Of cuDNN, it may bundle libcudnn alone.
    const std::string bundled =
        folder_in(neighbour_, &library == cudnn_library ? "libcudnn_" : concat({"lib", library.stem}));
    const package* present = !bundled.empty() && user_ != nullptr ? &neighbour_ : examined_.find(name);
    if (present != nullptr && present != &neighbour_ && &library == cudnn_library && !suits(present->version))
      present = nullptr;
    if (present != nullptr && !present->is_intact()) restore(*present, false);
    if (present == nullptr) install(name, library, cuda);
    const std::string folder = present == &neighbour_ ? bundled
                               : tool_ == installer::conda
                                   ? os::real_path(examined_.prefix) + "/lib"
                                   : concat({present != nullptr ? present->site : neighbour_.site, "/",
                                             wheel_folder(library, cuda)});
    if (!is_reached(library, folder)) add_once(changes_.first_on_path, folder);
  }

  /// NVIDIA's wheels begin with CUDA 11. Before that, only the framework's own requirement can name one.
  [[nodiscard]] std::string package_with(const nvidia_library& library, int cuda) const {
    if (tool_ == installer::conda)
      return cuda < 12 && library.in_toolkit ? "cudatoolkit" : library.conda_package;
    if (cuda >= 11) return wheel_name(library, cuda);
    const requirement* const named = requirement_for(neighbour_, library);
    return named != nullptr ? named->name : "";
  }

  static std::string folder_in(const package& owner, std::string_view prefix) {
    for (const package::file& file : owner.libraries) {
      if (starts_with(os::name_of(file.path), prefix)) return std::string(os::folder_of(file.path));
    }
    return {};
  }

  /// The release that the framework's own copy of libcudnn is of, or else the oldest that it accepts.
  [[nodiscard]] int least_cudnn() const {
    const needed_library* const need = user_ != nullptr ? user_->need_of(cudnn_library) : nullptr;
    const std::string_view name = need != nullptr ? std::string_view(need->names.front()) : "";
    const int named = contains(name, ".so.") ? parse_cudnn_version(name.substr(name.find(".so.") + 4)) : 0;
    const int least = std::max(named, known_.cudnn.header_version);
    if (user_ == nullptr && has_old_card()) return std::min(least > 0 ? least : 90000, last_for_old_cards);
    return least > 0 ? least : known_.cudnn.version > 0 && known_.cudnn.version < 90000 ? 8000 : 90000;
  }

  [[nodiscard]] bool suits(std::string_view release) const {
    const int version = parse_cudnn_version(leading_version(release)), least = least_cudnn();
    return cudnn_major(version) == cudnn_major(least) && version / 100 >= least / 100 &&
           !(has_old_card() && version > last_for_old_cards);
  }

  /// The versions to ask for: what another package pins, what the framework requires, or what fits its files.
  std::string versions_of(const std::string& name, const nvidia_library& library, int cuda) {
    const bool is_cudnn = &library == cudnn_library;
    for (const package& each : examined_.packages) {
      const requirement* const pin = each.requirement_of(name);
      if (pin == nullptr || pin->optional || !starts_with(pin->versions, "==")) continue;
      if (is_cudnn && !suits(pin->least()))
        obstacle_ =
            concat({each.name, " pins cuDNN ", pin->least(),
                    ", which will not do here; change its release, or give it an environment of its own"});
      return pin->versions;
    }
    const requirement* const own = neighbour_.requirement_of(name);
    std::string versions = own != nullptr && !own->versions.empty() &&
                                   std::isdigit(static_cast<unsigned char>(own->versions[0])) == 0
                               ? own->versions
                               : "";
    const int least = least_cudnn();
    if (versions.empty() && is_cudnn) {
      // A bundled libcudnn is surest with the parts of its own release.
      const bool exact = !folder_in(neighbour_, "libcudnn").empty() && user_ != nullptr;
      versions =
          exact ? concat({"==", cudnn_major(least), ".", cudnn_minor(least), ".*"})
                : concat({">=", cudnn_major(least), ".", cudnn_minor(least), ",<", cudnn_major(least) + 1});
    }
    const bool counts_as_cuda = suffix_under(library, 13000) == "13" || name == "cudatoolkit";
    if (versions.empty() && counts_as_cuda) versions = concat({">=", cuda, ",<", cuda + 1});
    return is_cudnn && has_old_card() && least >= 90000 ? versions + ",<9.11" : versions;
  }

  void install(const std::string& name, const nvidia_library& library, int cuda) {
    if (!can_install(tool_, examined_)) obstacle_ = concat({"install ", name, " beside ", neighbour_.name});
    if (name.empty())
      obstacle_ = concat({"install ", library.title, " for CUDA ", cuda, ", of which pip has no package"});
    add_once(changes_.install, name + versions_of(name, library, cuda));
    for (const package& each : examined_.packages) {
      if (tool_ != installer::conda && !library.in_toolkit && provides(each.name, library) &&
          each.name != name && each.installer != installer::conda)
        remove_unless_required(each);
    }
  }

  /// Uninstalling a twin takes the shared files with it, and the installer does not notice that they are
  /// gone.
  void restore(const package& damaged, bool twins_must_go) {
    for (const package* twin : examined_.twins_of(damaged))
      twins_must_go ? add_once(changes_.uninstall, twin->name) : remove_unless_required(*twin);
    add_once(changes_.reinstall, concat({damaged.name, "==", damaged.version}));
    if (damaged.is_on_index && can_install(tool_, examined_)) return;
    obstacle_ = concat({changes_.uninstall.empty() ? "" : "uninstall ", joined(changes_.uninstall, ", "),
                        changes_.uninstall.empty() ? "" : ", then ", "reinstall ", damaged.name,
                        damaged.is_on_index ? "" : " from where it came"});
  }

  void remove_unless_required(const package& twin) {
    const auto requires_it = [&twin](const package& each) {
      const requirement* const needed = each.requirement_of(twin.name);
      return needed != nullptr && !starts_with(each.name, "nvidia");
    };
    if (!any(examined_.packages, requires_it)) add_once(changes_.uninstall, twin.name);
  }

  /// Whether the loader will take the library, and all its parts, from that folder as things are.
  [[nodiscard]] bool is_reached(const nvidia_library& library, const std::string& folder) const {
    const needed_library* need = user_ != nullptr ? user_->need_of(&library) : nullptr;
    const bool own_front =
        need != nullptr && contains(need->names.front(), "-") && folder_in(neighbour_, "libcudnn_").empty();
    // What only cuDNN needs, its own run path finds in the wheels and in conda's folder.
    const bool on_run_path = need == nullptr ? user_ != nullptr || !examined_.prefix.empty()
                                             : !own_front && has(need->paths.searched(), folder);
    const bool run_path_wins = need != nullptr && need->paths.runpath.empty() && &library != cudnn_library;
    if (on_run_path && run_path_wins) return true;
    const std::string path = concat({os::environment("LD_LIBRARY_PATH")});
    for (std::string_view rest = path; !rest.empty();) {
      const std::string entry = os::real_path(std::string(take_until(rest, ":;")));
      if (entry == folder) return true;
      if (!os::list_folder(entry, concat({"lib", library.stem})).empty()) return false;
    }
    return on_run_path;
  }

  /// Outside an environment: a whole copy that is there already, or else NVIDIA's Debian packages.
  void supply_from_system(const nvidia_library& library, int cuda) {
    const bool is_cudnn = &library == cudnn_library;
    for (const cg::facts::copy& copy : known_.copies) {
      const std::string folder(os::folder_of(copy.path));
      if (!is_cudnn || copy.what != "cudnn" || !suits(copy.release) || !is_whole(folder) ||
          (copy.in_use && is_reached(library, os::real_path(folder))) ||
          (copy.in_use && !found(cause::cudnn_mixed) && !found(cause::cudnn_incomplete)))
        continue;
      if (!copy.in_use || takes_parts_elsewhere(folder)) return add_once(changes_.first_on_path, folder);
    }
    // A package cannot mend a copy that comes before the system's folders.
    const std::string in_use(os::folder_of(os::real_path(known_.cudnn.path)));
    if (!can_install(tool_, examined_) ||
        (is_cudnn && !known_.cudnn.path.empty() && !starts_with(in_use, "/usr/lib")))
      return;
    const bool old = has_old_card() && least_cudnn() >= 90000;
    const std::string name =
        !is_cudnn ? concat({library.debian_package, "-", cuda,
                            cuda == 11   ? "-8"
                            : cuda == 12 ? "-9"
                                         : "-0"})
        : least_cudnn() < 90000
            ? concat({"libcudnn", cudnn_major(least_cudnn())})
            : concat({"libcudnn9-cuda-", cuda, old ? concat({"=", last_for_old_cards_text, "-1"}) : ""});
    add_once(is_cudnn && !old && !known_.cudnn.path.empty() ? changes_.reinstall : changes_.install, name);
  }

  /// Whether the folder has a file for each part of cuDNN that was sought.
  [[nodiscard]] bool is_whole(const std::string& folder) const {
    return !any(known_.cudnn.libraries, [&folder](const cg::facts::library& part) {
      const std::string path = concat({folder, "/", part.name});
      return is_part_of_cudnn(part) && part.needed_by != cg::facts::need::nothing &&
             (!os::exists(path) || os::is_truncated(path));
    }) && !os::list_folder(folder, "libcudnn_").empty();
  }

  [[nodiscard]] bool takes_parts_elsewhere(const std::string& folder) const {
    return any(known_.cudnn.libraries, [&folder](const cg::facts::library& part) {
      return is_part_of_cudnn(part) &&
             os::real_path(part.path) != os::real_path(concat({folder, "/", part.name}));
    });
  }

  [[nodiscard]] std::string in_words() const {
    if (!summary_.empty()) return summary_;
    std::vector<std::string> steps;
    const auto add = [&steps](const char* verb, std::vector<std::string> packages) {
      for (std::string& name : packages) name.resize(std::min(name.size(), name.find_first_of("<>=~!")));
      if (!packages.empty()) add_line(steps, {verb, joined(packages, ", ")});
    };
    add("uninstall ", changes_.uninstall);
    add("install ", changes_.install);
    add("reinstall ", changes_.reinstall);
    if (tool_ == installer::apt && !steps.empty()) steps.back() += " from NVIDIA's apt repository";
    if (!changes_.first_on_path.empty())
      add_line(steps, {"put the right ", changes_.first_on_path.size() > 1 ? "folders" : "folder",
                       " first on the library path of the shell that starts the program"});
    return joined(steps, ", then ");
  }

  const check_up& result_;
  const cg::facts& known_;
  const environment& examined_;
  const framework* user_;
  package neighbour_;
  installer tool_ = installer::pip;
  int capability_ = 0;
  int cuda_ = 0;  ///< A major version.
  changes changes_;
  bool replaces_framework_ = false;
  std::string summary_;   ///< The remedy, where listing the changes would not explain them.
  std::string obstacle_;  ///< The remedy, where no command would work.
};

}  // namespace

void add_commands(check_up& result, const subject& whose) {
#if !defined(_WIN32)
  if (result.findings.empty()) return;
  const cure planned(result, whose);
  for (fault& f : result.findings) planned.apply_to(f);
#else
  (void)result, (void)whose;  // the commands are for a POSIX shell
#endif
}

}  // namespace doctor
