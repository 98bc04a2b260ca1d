// The readers of both formats of errata take all that they can of a text or none of it, and refuse in no
// other way than with a usage error.
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <convguard/detail/planning/frontend_errata.hpp>

#include "require.hpp"

namespace cg = convguard;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const cg::errata built_in;
  const auto tensor = [](const cg::dims& shape) { return cg::tensor(cg::dtype::f16, shape); };
  static const cg::problem flat =
      cg::problem::forward(tensor({8, 3, 1, 224}), tensor({4, 3, 1, 3}), tensor({8, 4, 1, 222}));
  static const cg::problem deep =
      cg::problem::forward(tensor({1, 1, 2, 2, 2}), tensor({1, 1, 1, 1, 1}), tensor({1, 1, 2, 2, 2}));

  cg::errata rules = built_in;
  try {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    text.substr(0, 1) == "{" ? void(cg::detail::add_frontend_errata(rules, text, "file"))
                             : void(rules.add(text));
    static_cast<void>(convguard::detail::find_erratum(rules, {flat, 23, 91000, 90}));
  } catch (const cg::usage_error& refusal) {
    require(convguard::detail::find_erratum(rules, {flat, 23, 91000, 90}) == nullptr,
            "a refused text adds nothing");
    const std::string_view message = refusal.what();
    require(message.find('\x1b') == std::string_view::npos, "a message is safe on a terminal");
  }
  require(convguard::detail::find_erratum(rules, {deep, 23, 91000, 90}) != nullptr,
          "the built-in rules stay");
  return 0;
}
