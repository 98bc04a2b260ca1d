// How a change to the installed packages is spelt for pip, uv, conda and apt.
#pragma once

#include <string>
#include <vector>

#include "packages.hpp"

namespace doctor {

/// What is to be done, in this order.
struct changes {
  std::vector<std::string> uninstall;
  std::vector<std::string> install;    ///< Requirements, as the installer reads them.
  std::vector<std::string> reinstall;  ///< These leave other packages as they are.
  std::vector<std::string> commands;   ///< Any others.
  std::vector<std::string> first_on_path;
};

/// Whether that installer can be told to change this environment, or for apt the system.
bool can_install(installer tool, const environment& examined);

/// One line for a POSIX shell; empty if there is nothing to do. `neighbour` tells the site and the channel.
std::string to_command(const changes& wanted, installer tool, const environment& examined,
                       const package& neighbour);

}  // namespace doctor
