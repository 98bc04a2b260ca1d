// Defines what <convguard/core/errata.hpp> declares.
#pragma once

#include <utility>

#include <convguard/core/errata.hpp>
#include <convguard/detail/planning/errata_file.hpp>

namespace convguard {

CONVGUARD_DETAIL_API errata::errata() { add(detail::built_in_errata); }

CONVGUARD_DETAIL_API errata& errata::add(std::string_view rules, std::string_view source) {
  for (detail::erratum& rule : detail::read_errata(rules, source))
    rules_.push_back(std::make_shared<detail::erratum>(std::move(rule)));
  return *this;
}

CONVGUARD_DETAIL_API errata& errata::add_file(const std::string& path) {
  return add(detail::read_errata_file(path), path);
}

CONVGUARD_DETAIL_API const std::string* detail::find_erratum(const errata& all, const engine_use& use) {
  for (const auto& rule : all.rules_) {
    if (rule->matches(use)) return &rule->text;
  }
  return nullptr;
}

}  // namespace convguard
