#include "installers.hpp"

#include <convguard/detail/os/system.hpp>

#include "lists.hpp"

namespace doctor {
namespace {

using namespace convguard::detail;

struct verbs {
  std::string uninstall, install, reinstall;
};

/// The program that last changed the environment, from lines such as "# cmd: /opt/conda/bin/mamba install x".
std::string conda_client(const environment& examined) {
  constexpr std::string_view before = "# cmd: ";
  const std::string history = os::read_file(examined.prefix + "/conda-meta/history", 1 << 22);
  std::string_view last = std::string_view(history).substr(std::min(history.size(), history.rfind(before)));
  last.remove_prefix(std::min(last.size(), before.size()));
  const std::string_view client = os::name_of(take_until(last, " \r\n"));
  return std::string(client == "mamba" || client == "micromamba" ? client : "conda");
}

verbs verbs_of(installer tool, const environment& examined, const package& neighbour) {
  const std::string python =
      shell_quoted(examined.python.empty() ? examined.prefix + "/bin/python" : examined.python);
  if (tool == installer::apt) {
    const char* const apt = concat({os::environment("USER")}) == "root" || !os::exists("/usr/bin/sudo")
                                ? "apt-get"
                                : "sudo apt-get";
    return {concat({apt, " remove -y"}), concat({apt, " install -y --allow-downgrades"}),
            concat({apt, " install -y --reinstall"})};
  }
  if (tool == installer::conda) {
    const std::string client = conda_client(examined), where = " -y -p " + shell_quoted(examined.prefix);
    const std::string install = concat(
        {client, " install", where, contains(neighbour.channel, "conda-forge") ? " -c conda-forge" : ""});
    return {concat({client, " remove", where}), install, install + " --force-reinstall"};
  }
  const bool for_user =
      starts_with(neighbour.site, os::real_path(concat({os::environment("HOME"), "/.local/lib"})) + "/");
  const bool uv = tool == installer::uv;
  const std::string install = uv ? "uv pip install --python " + python
                                 : concat({python, " -m pip install", for_user ? " --user" : ""});
  return {uv ? "uv pip uninstall --python " + python : python + " -m pip uninstall -y", install,
          install + " --force-reinstall --no-deps"};
}

std::vector<std::string> all_quoted(std::vector<std::string> words) {
  for (std::string& word : words) word = shell_quoted(word);
  return words;
}

}  // namespace

bool can_install(installer tool, const environment& examined) {
  if (tool == installer::apt) return os::exists("/usr/bin/apt-get");
  // In a folder made with --target, pip would replace the whole of nvidia/ with one package's part.
  return !examined.prefix.empty() && !has(examined.sites, os::real_path(examined.prefix));
}

std::string to_command(const changes& wanted, installer tool, const environment& examined,
                       const package& neighbour) {
  const verbs spelt = verbs_of(tool, examined, neighbour);
  std::vector<std::string> steps;
  const auto add = [&steps](const std::string& verb, const std::vector<std::string>& packages) {
    if (!packages.empty()) add_line(steps, {verb, " ", joined(all_quoted(packages), " ")});
  };
  add(spelt.uninstall, wanted.uninstall);
  add(spelt.install, wanted.install);
  add(spelt.reinstall, wanted.reinstall);
  extend(steps, wanted.commands);
  if (!wanted.first_on_path.empty())
    add_line(steps, {"export LD_LIBRARY_PATH=", joined(all_quoted(wanted.first_on_path), ":"),
                     R"("${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}")"});
  return joined(steps, " && ");
}

}  // namespace doctor
