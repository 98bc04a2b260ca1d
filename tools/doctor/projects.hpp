// Projects whose tool keeps an environment in step with a lock file, and so undoes what pip does to it.
#pragma once

#include <string>

namespace doctor {

enum class project_tool { none, uv, poetry, pixi };

struct project {
  project_tool tool = project_tool::none;
  std::string folder;
};

/// The project that an environment belongs to.
project project_of(const std::string& prefix);

/// The environment of a project's folder; empty if it has none.
std::string environment_in(const std::string& folder);

/// The same for the working folder, or the nearest above it that has one.
std::string environment_here();

}  // namespace doctor
