// A failure and its machine as plain values, for the tests of the rules.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <convguard/core/report_text.hpp>
#include <convguard/detail/diagnosis/diagnose.hpp>

namespace rules {

using namespace convguard;
using namespace convguard::detail;

constexpr std::size_t mib = 1 << 20;
constexpr unsigned own_pid = 42;

/// A healthy machine on which cudnnCreate has just given INTERNAL_ERROR.
struct failure {
  report r;
  symptom s;
  facts& known = r.facts;

  failure() {
    r.kind = error_kind::handle;
    s.cudnn_status = 4000;
    known.host.pid = own_pid;
    known.driver = {true, "/usr/lib/libcuda.so.1", "", "", "580.65.06", "580.65.06", 13000, 0, 1};
    known.runtime.version = 13000;
    known.cudnn = {true, 91900, 91900, 13000, "/opt/lib/libcudnn.so.9", 0, false, {}, {}};
    known.devices = {{"card", "", 75, facts::compute_mode::shared, true, 6000 * mib, 5000 * mib, true, {}}};
    known.device_in_use = 0;
  }

  void fill(std::vector<facts::process> holders) {
    known.devices[0].free_bytes = 40 * mib;
    known.devices[0].holders = std::move(holders);
  }

  [[nodiscard]] report diagnosed() const {
    report out = r;
    diagnose(out, s);
    return out;
  }
  [[nodiscard]] std::string code() const { return to_string(diagnosed().cause); }
  [[nodiscard]] bool says(const char* part) const { return contains(to_string(diagnosed()), part); }

  [[nodiscard]] bool rules_out(const char* part) const {
    for (const std::string& line : diagnosed().evidence) {
      if (starts_with(line, "ruled out") && contains(line, part)) return true;
    }
    return false;
  }
};

}  // namespace rules
