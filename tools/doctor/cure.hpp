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

/// Whether an installer's copy of a package would be the one that Python imports.
inline bool is_replaceable(const package& present, const environment& examined) {
  const auto place = [&examined](const std::string& site) {
    return std::find(examined.sites.begin(), examined.sites.end(), site);
  };
  return can_install(present.installer, examined) &&
         (present.installer == installer::conda || place(examined.install_site) <= place(present.site));
}

}  // namespace doctor
