#include "verdict.hpp"

#include <convguard/detail/base/text.hpp>

namespace doctor {
namespace {

using namespace convguard::detail;

/// Passes every field to `visit` as text, which it may read or replace. A list begins with its length.
template <class Visitor>
void visit_fields(verdict& whole, Visitor visit) {
  const auto number = [&visit](std::size_t value) {
    std::string text = concat({value});
    visit(text);
    return parse_number<std::size_t>(text).value_or(0);
  };
  const auto lines = [&](std::vector<std::string>& list) {
    list.resize(number(list.size()));
    for (std::string& each : list) visit(each);
  };
  whole.faults.resize(number(whole.faults.size()));
  for (fault& f : whole.faults) {
    f.cause = static_cast<convguard::cause>(number(static_cast<std::size_t>(f.cause)));
    for (bool* flag : {&f.stops_it, &f.is_cured}) *flag = number(*flag ? 1 : 0) != 0;
    for (std::string* text : {&f.message, &f.remedy}) visit(*text);
    lines(f.evidence);
  }
  for_each_list(whole.cure, lines);
  lines(whole.notes);
  lines(whole.next_steps);
  whole.proved = number(whole.proved ? 1 : 0) != 0;
  for (std::string* text : {&whole.machine_rows, &whole.library_rows, &whole.background_rows,
                            &whole.attempts_json, &whole.facts_json, &whole.libraries_json})
    visit(*text);
}

}  // namespace

std::string encoded(verdict whole) {
  std::string text;
  visit_fields(whole, [&text](const std::string& field) {
    append(text, {field, std::string_view("\0", 1)});
  });
  return text;
}

verdict decoded(std::string_view text) {
  verdict whole;
  visit_fields(whole, [&text](std::string& field) { field = take_until(text, {"\0", 1}); });
  return whole;
}

}  // namespace doctor
