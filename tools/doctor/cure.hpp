// What the two kinds of cure share: supplying a framework's libraries, and replacing the framework.
#pragma once

#include <string>

#include "doctor.hpp"
#include "installers.hpp"

namespace doctor {

/// The last cuDNN for cards before compute capability 7.5. It exists only for CUDA 12.
inline constexpr int last_for_old_cards = 91002;

struct cure {
  changes wanted;
  std::string summary;   ///< The remedy, where listing the changes would not explain them.
  std::string obstacle;  ///< The remedy, where no command would work.
};

/// Puts a build that suits the driver and the card in place of the framework.
cure replace_framework(const cg::facts& known, const subject& whose);

// neighbours.cpp
/// The release that the framework's own copy of libcudnn is of, or else the oldest that it accepts; or 0.
int least_cudnn_of(const framework& user);
/// The other frameworks that take their cuDNN from the environment, or will.
std::vector<const framework*> sharers_of_cudnn(const subject& whose);
/// Another framework of the environment that this cuDNN would break, or null. Both are major versions.
const framework* rival_for_cudnn(const subject& whose, int cudnn, int cuda);
/// The remedy, if the changes would take a library from another framework that works; otherwise empty.
std::string harm_of(const changes& wanted, const subject& whose);

/// Older releases of cuDNN, such as the last for old cards, do not look for NVRTC in its wheel.
inline void reach_nvrtc(changes& wanted, const environment& examined, int cuda) {
  add_once(wanted.first_on_path, examined.install_site + "/" + wheel_folder(*nvrtc_library, cuda));
}

/// Whether an installer's copy of a package would be the one that Python imports.
inline bool is_replaceable(const package& present, const environment& examined) {
  const auto place = [&examined](const std::string& site) {
    return std::find(examined.sites.begin(), examined.sites.end(), site);
  };
  return can_install(present.installer, examined) &&
         (present.installer == installer::conda || place(examined.install_site) <= place(present.site));
}

}  // namespace doctor
