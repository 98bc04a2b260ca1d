// The options as they hold: checked, and overridden by the environment.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <convguard/detail/os/process.hpp>
#include <convguard/detail/planning/frontend_errata.hpp>
#include <convguard/detail/report/notify.hpp>

namespace convguard::detail {

inline bool is_share(double value) { return is_finite(value) && value >= 0 && value <= 1; }

/// An environment variable in lower case; empty counts as unset.
class variable {
 public:
  explicit variable(const char* name) : name_(name) {
    if (const char* found = os::environment(name)) value_ = lowercase(trimmed(found));
  }

  explicit operator bool() const { return !value_.empty(); }
  [[nodiscard]] std::string_view text() const { return value_; }

  [[nodiscard]] std::optional<std::size_t> bytes() const { return parse_limit(value_); }

  /// Whoever writes 50 hardly means bytes.
  CONVGUARD_COLD void warn_if_unit_is_missing(const effective_options& o) const {
    constexpr std::size_t least_likely = 65536;
    const std::size_t number = parse_number<std::size_t>(value_).value_or(0);
    if (number > 0 && number < least_likely)
      warn(o, concat({name_, "=", number, " means ", number, " bytes; if you meant more, add a unit, as in ",
                      number, "MiB"}));
  }

  [[nodiscard]] bool is_yes() const {
    return value_ == "1" || value_ == "true" || value_ == "yes" || value_ == "on";
  }
  [[nodiscard]] bool is_no() const {
    return value_ == "0" || value_ == "false" || value_ == "no" || value_ == "off";
  }
  [[nodiscard]] bool yes_or_no() const {
    if (!is_yes() && !is_no()) reject("1 or 0");
    return is_yes();
  }

  /// Such as "0.5" or "50%".
  [[nodiscard]] std::optional<double> fraction() const {
    const bool percent = value_.back() == '%';
    const auto number = parse_number<double>(trimmed(text().substr(0, value_.size() - (percent ? 1 : 0))));
    if (!number || (!percent && value_.find('.') == std::string::npos)) return std::nullopt;
    const double share = percent ? *number / 100 : *number;
    return is_share(share) ? std::optional(share) : std::nullopt;
  }

  [[noreturn]] void reject(const char* expected) const {
    refuse(cause::invalid_usage, {name_, " is '", os::environment(name_), "'"},
           {"set it to ", expected, ", or unset it"});
  }

 private:
  const char* name_;
  std::string value_;
};

/// The variable is cudnn-frontend's, and may be set for another program. So no fault of its file stops ours.
CONVGUARD_COLD inline void apply_frontend_errata(effective_options& o) {
  constexpr const char* name = "CUDNN_ERRATA_JSON_FILE";
  if (!variable(name)) return;
  const std::string path = os::environment(name);
  try {
    for (const std::string& left_out : add_frontend_errata(o.errata, read_errata_file(path), path))
      warn(o, concat({name, ": ", left_out}));
  } catch (const usage_error& bad) {
    warn(o, concat({name, " is not applied: ", bad.report().message, "; to fix: ", bad.report().remedy}));
  }
}

/// Null if there is to be none.
CONVGUARD_COLD inline std::shared_ptr<event_log> log_from_environment() {
  constexpr const char* name = "CONVGUARD_LOG";
  const variable v(name);
  if (!v || v.is_no() || v.text() == "none" || v.text() == "/dev/null") return nullptr;
  if (v.text() == "stdout") v.reject("stderr or the name of a file");
  const bool to_stderr = v.is_yes() || v.text() == "stderr" || v.text() == "/dev/stderr";
  return std::make_shared<event_log>(
      to_stderr ? "" : os::file_calls::absolute(std::string(trimmed(os::environment(name)))));
}

CONVGUARD_COLD inline void apply_environment(effective_options& o) {
  if (const variable v("CONVGUARD_GROWTH"); v) {
    if (v.text() != "on-demand" && v.text() != "on_demand" && v.text() != "reserve")
      v.reject("on-demand or reserve");
    o.memory.growth = v.text() == "reserve" ? growth::reserve : growth::on_demand;
  }
  if (const variable v("CONVGUARD_MEMORY_CAP"); v) {
    // A bare 1 could mean a byte or the whole device.
    if ((!v.bytes() && !v.fraction()) || v.text() == "1")
      v.reject("a size such as 2GiB, a share such as 0.5 or 50%, or none");
    v.warn_if_unit_is_missing(o);
    o.memory.cap_bytes = v.bytes().value_or(unlimited);
    o.memory.cap_fraction = v.fraction().value_or(1);
  }
  if (const variable v("CONVGUARD_WORKSPACE_LIMIT"); v) {
    if (!v.bytes()) v.reject("a size such as 64MiB, or none");
    v.warn_if_unit_is_missing(o);
    o.policy.workspace_limit = v.bytes().value_or(unlimited);
  }
  if (const variable v("CONVGUARD_SNAPSHOT"); v) o.policy.snapshot = v.yes_or_no();
  if (const variable v("CONVGUARD_VERIFY"); v) o.policy.verify = v.yes_or_no();
  if (const variable v("CONVGUARD_FINISH_WITHOUT_CUDNN"); v) o.policy.finish_without_cudnn = v.yes_or_no();
  if (const variable v("CONVGUARD_FORBID_RUNTIME_COMPILED"); v)
    o.policy.forbid_runtime_compiled = v.yes_or_no();
  if (variable("CONVGUARD_ERRATA")) {
    try {
      o.errata.add_file(os::environment("CONVGUARD_ERRATA"));
    } catch (const usage_error& bad) {
      refuse(cause::invalid_usage, {"CONVGUARD_ERRATA: ", bad.report().message}, {bad.report().remedy});
    }
  }
}

inline void check_option(bool holds, const char* name, const piece& value, const char* expected) {
  if (!holds) refuse(cause::invalid_usage, {"options.", name, " is ", value}, {"make it ", expected});
}

CONVGUARD_COLD inline effective_options effective(const options& given) {
  effective_options o{given, log_from_environment()};
  const double share = o.memory.cap_fraction;
  check_option(is_share(share), "memory.cap_fraction", share, "between 0 and 1");
  check_option(o.device.value_or(0) >= 0, "device", o.device.value_or(0), "0 or more, or leave it unset");
  check_option(o.retry.retries >= 0, "retry.retries", o.retry.retries, "0 or more");
  check_option(o.cache_capacity > 0, "cache_capacity", o.cache_capacity, "1 or more");
  apply_environment(o);
  apply_frontend_errata(o);
  return o;
}

}  // namespace convguard::detail
