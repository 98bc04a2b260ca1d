// What a report says when the evidence points to no cause: what was tested, what was not, and what to try.
#pragma once

#include <string>

#include <convguard/core/report.hpp>
#include <convguard/detail/diagnosis/facts_text.hpp>
#include <convguard/detail/diagnosis/findings.hpp>
#include <convguard/detail/diagnosis/kernel_cache.hpp>
#include <convguard/detail/diagnosis/symptom.hpp>

namespace convguard::detail {

CONVGUARD_COLD inline void describe_unknown(report& r, const symptom& s, const findings& found) {
  const facts& known = r.facts;
  const bool starts = known.driver.start_error == 0;
  const cuda_error_meaning meaning = meaning_of(cuda_error_of(known, s));
  if (!starts) {
    add_line(r.evidence, {"the driver does not start: CUDA error ", meaning.code,
                          meaning.message != nullptr ? ", " : "", meaning.message});
    r.remedy = meaning.remedy != nullptr ? meaning.remedy : after_kernel_log;
  } else if (r.remedy.empty() && meaning.remedy != nullptr) {
    r.remedy = meaning.remedy;
  }
  for (const std::string& line : found.ruled_out) add_line(r.evidence, {"ruled out: ", line});
  for (const std::string& line : found.doubts) add_line(r.evidence, {"not known: ", line});
  for (const std::string& gap : known.gaps) add_line(r.evidence, {"not known: ", gap});
  for (const std::string& gap : s.clues.gaps) add_line(r.evidence, {"not known: ", gap});

  const auto suggest = [&r](std::string_view step) {
    append(r.remedy, {r.remedy.empty() ? "" : "; or ", step});
  };
  const bool advised = !r.remedy.empty();
  for (const std::string& step : found.to_try) suggest(step);
  if (!advised)
    suggest("run again with CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=cudnn.log to get cuDNN's own log");
  if (!s.planning_only && !is_kernel_cache_off(known)) suggest(kernel_cache_advice(known));
}

}  // namespace convguard::detail
