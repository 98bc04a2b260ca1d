// The documented fields of each struct, with their types and order, and the value of each enumerator.
// CMakeLists.txt says what may change here.
#include "support.hpp"

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

namespace {

template <class Struct, class Type>
struct field {
  Type Struct::*member;
  Type value;
};
/// The value must have exactly the member's type.
template <class Struct, class Type>
field(Type Struct::*, Type) -> field<Struct, Type>;

/// As much of a value as can be compared without knowing its fields.
template <class T>
auto summary(const T& value) {
  if constexpr (std::is_scalar_v<T> || std::is_same_v<T, string> || std::is_same_v<T, cg::dims>) {
    return value;
  } else if constexpr (std::is_constructible_v<bool, T>) {
    return static_cast<bool>(value);
  } else {
    return 0;
  }
}
template <class T>
size_t summary(const std::vector<T>& values) {
  return values.size();
}

/// Whether aggregate initialisation puts each value into its field. The addresses tell equal values apart.
template <class Struct, class... Types>
bool starts_with(const field<Struct, Types>&... fields) {
  const Struct made{fields.value...};
  const std::vector<const void*> addresses{&(made.*fields.member)...};
  return ((summary(made.*fields.member) == summary(fields.value)) && ...) &&
         std::is_sorted(addresses.begin(), addresses.end(), std::less<>());
}

template <class Enum>
bool count_from_zero(std::initializer_list<Enum> values) {
  int next = 0;
  return std::all_of(values.begin(), values.end(),
                     [&](Enum value) { return static_cast<int>(value) == next++; });
}

}  // namespace

TEST_CASE("the fields of problems and plans") {
  static_assert(std::is_same_v<decltype(cg::tensor_desc::alignment), std::uint32_t>);
  static_assert(std::is_same_v<decltype(cg::tensor_desc::shape), cg::dims>);
  static_assert(std::is_same_v<decltype(cg::tensor_desc::strides), cg::dims>);
  static_assert(std::is_same_v<decltype(cg::geometry::pad_end), cg::dims>);
  static_assert(std::is_same_v<decltype(cg::problem::is_transposed), bool>);
  SECTION("plan_info") {
    using T = cg::plan_info;
    CHECK(starts_with(field{&T::engine, int64_t{2}}, field{&T::workspace_bytes, size_t{3}},
                      field{&T::tensor_core, true}, field{&T::winograd_or_fft, true}, field{&T::fused, true},
                      field{&T::uses_host, true}, field{&T::slices, int64_t{8}},
                      field{&T::rung, string("rung")}, field{&T::tuned, true}, field{&T::cached, true},
                      field{&T::attempts, std::vector<cg::attempt>(12)}));
  }
}

TEST_CASE("the fields of options") {
  int place = 0;
  const std::function<void(const cg::notice&)> observer = [](const cg::notice&) {};
  const cg::last_resort_function declines = [](const cg::problem&, const cg::buffers&, cudaStream_t) {
    return false;
  };
  static_assert(std::is_same_v<cg::reclaim_hook, std::function<void(size_t)>>);
  static_assert(std::is_same_v<cg::last_resort_function,
                               std::function<bool(const cg::problem&, const cg::buffers&, cudaStream_t)>>);
  SECTION("policy") {
    using T = cg::policy;
    CHECK(starts_with(field{&T::workspace_limit, size_t{2}}, field{&T::deterministic, true},
                      field{&T::allow_tf32, false}, field{&T::allow_reduced_precision_sums, true},
                      field{&T::allow_runtime_compiled, true}, field{&T::snapshot, true},
                      field{&T::verify, true}));
  }
  SECTION("memory_policy") {
    using T = cg::memory_policy;
    CHECK(starts_with(field{&T::growth, cg::growth::reserve}, field{&T::cap_bytes, size_t{3}},
                      field{&T::cap_fraction, 4.5}, field{&T::headroom_bytes, size_t{5}}));
  }
  SECTION("retry_policy") {
    using T = cg::retry_policy;
    CHECK(starts_with(field{&T::retries, 2}, field{&T::first_delay, std::chrono::milliseconds(7)}));
  }
  SECTION("memory_span") {
    using T = cg::memory_span;
    CHECK(starts_with(field{&T::data, static_cast<void*>(&place)}, field{&T::bytes, size_t{3}}));
  }
  SECTION("host_resources") {
    using T = cg::host_resources;
    CHECK(starts_with(field{&T::stream, std::optional(cudaStream_t{})}, field{&T::handle, cudnnHandle_t{}},
                      field{&T::workspace, std::optional(cg::memory_span{})}));
  }
  SECTION("options") {
    using T = cg::options;
    CHECK(starts_with(field{&T::device, std::optional(1)}, field{&T::host, cg::host_resources{}},
                      field{&T::policy, cg::policy{}}, field{&T::memory, cg::memory_policy{}},
                      field{&T::retry, cg::retry_policy{}}, field{&T::errata, cg::errata{}},
                      field{&T::cache_capacity, size_t{8}},
                      field{&T::allocator, std::shared_ptr<cg::allocator>{}},
                      field{&T::reclaim_hooks, std::vector<cg::reclaim_hook>(10)},
                      field{&T::observer, observer}, field{&T::last_resort, declines}));
  }
}

TEST_CASE("the fields of reports and notices") {
  SECTION("attempt") {
    using T = cg::attempt;
    CHECK(starts_with(field{&T::call, string("call")}, field{&T::status, 3},
                      field{&T::status_name, string("status_name")}, field{&T::reason, string("reason")},
                      field{&T::rung, string("rung")}, field{&T::engine, int64_t{7}},
                      field{&T::workspace_bytes, size_t{8}}));
  }
  SECTION("finding") {
    using T = cg::finding;
    CHECK(starts_with(field{&T::cause, cg::cause::no_device}, field{&T::message, string("message")},
                      field{&T::remedy, string("remedy")}, field{&T::evidence, std::vector<string>(5)}));
  }
  SECTION("memory_figures") {
    using T = cg::memory_figures;
    CHECK(starts_with(field{&T::needed_bytes, size_t{2}}, field{&T::held_bytes, size_t{3}},
                      field{&T::workspace_limit, size_t{4}}, field{&T::cap_bytes, size_t{5}}));
  }
  SECTION("memory_usage") {
    using T = cg::memory_usage;
    CHECK(starts_with(field{&T::held_bytes, size_t{2}}, field{&T::peak_bytes, size_t{3}},
                      field{&T::reserved_bytes, size_t{4}}, field{&T::cap_bytes, size_t{5}}));
  }
  SECTION("notice") {
    using T = cg::notice;
    CHECK(starts_with(field{&T::kind, cg::notice_kind::recovery}, field{&T::message, string("message")},
                      field{&T::label, string("label")}, field{&T::problem, std::optional(cg::problem{})},
                      field{&T::attempts, std::vector<cg::attempt>(6)}));
  }
  static_assert(std::is_same_v<decltype(cg::counters::convolutions), std::uint64_t>);
  static_assert(std::is_same_v<decltype(cg::counters::recoveries), std::uint64_t>);
  SECTION("report") {
    const cg::report r{{cg::cause::no_device, "message", "remedy", {"evidence"}},
                       cg::error_kind::usage,
                       "label",
                       cg::problem{},
                       std::vector<cg::attempt>(2),
                       std::vector<cg::finding>(3),
                       cg::memory_figures{4},
                       cg::facts{},
                       true};
    const cg::finding& first = r;
    CHECK((first.cause == cg::cause::no_device && r.kind == cg::error_kind::usage && r.label == "label"));
    CHECK((r.problem.has_value() && r.attempts.size() == 2 && r.other_findings.size() == 3));
    CHECK((r.memory.needed_bytes == 4 && r.facts.devices.empty() && r.output_touched));
  }
}

TEST_CASE("the fields of facts") {
  SECTION("facts::driver_info") {
    using T = cg::facts::driver_info;
    CHECK(starts_with(field{&T::examined, true}, field{&T::path, string("path")},
                      field{&T::origin, string("origin")}, field{&T::error, string("error")},
                      field{&T::release, string("release")},
                      field{&T::kernel_module, string("kernel_module")}, field{&T::cuda_version, 8},
                      field{&T::start_error, 9}, field{&T::installed_devices, 10}));
  }
  SECTION("facts::runtime_info") {
    using T = cg::facts::runtime_info;
    CHECK(starts_with(field{&T::header_version, 2}, field{&T::version, 3}, field{&T::path, string("path")}));
  }
  SECTION("facts::library") {
    using T = cg::facts::library;
    CHECK(starts_with(field{&T::name, string("name")}, field{&T::path, string("path")},
                      field{&T::release, string("release")}, field{&T::error, string("error")},
                      field{&T::lacking, string("lacking")}, field{&T::needed_by, cg::facts::need::nothing},
                      field{&T::state, cg::facts::library_state::damaged}));
  }
  SECTION("facts::cudnn_info") {
    using T = cg::facts::cudnn_info;
    CHECK(starts_with(field{&T::examined, true}, field{&T::header_version, 3}, field{&T::version, 4},
                      field{&T::cuda_version, 5}, field{&T::path, string("path")}, field{&T::load_status, 7},
                      field{&T::lacks_precompiled_engines, true},
                      field{&T::libraries, std::vector<cg::facts::library>(9)},
                      field{&T::searched, std::vector<string>(10)}));
  }
  SECTION("facts::process") {
    using T = cg::facts::process;
    CHECK(starts_with(field{&T::pid, 2U}, field{&T::name, string("name")}, field{&T::bytes, size_t{4}}));
  }
  SECTION("facts::device") {
    using T = cg::facts::device;
    CHECK(starts_with(field{&T::name, string("name")}, field{&T::pci_bus_id, string("pci_bus_id")},
                      field{&T::compute_capability, 4}, field{&T::mode, cg::facts::compute_mode::exclusive},
                      field{&T::has_context, true}, field{&T::total_bytes, size_t{7}},
                      field{&T::free_bytes, size_t{8}}, field{&T::memory_known, true},
                      field{&T::holders, std::vector<cg::facts::process>(10)}));
  }
  SECTION("facts::copy") {
    using T = cg::facts::copy;
    CHECK(starts_with(field{&T::what, string("what")}, field{&T::source, string("source")},
                      field{&T::path, string("path")}, field{&T::release, string("release")},
                      field{&T::in_use, true}));
  }
  SECTION("facts::variable") {
    using T = cg::facts::variable;
    CHECK(starts_with(field{&T::name, string("name")}, field{&T::value, string("value")}));
  }
  SECTION("facts::host_info") {
    using T = cg::facts::host_info;
    CHECK(starts_with(field{&T::name, string("name")}, field{&T::rank, string("rank")},
                      field{&T::container, string("container")}, field{&T::pid, 5U}, field{&T::wsl, true},
                      field{&T::forked, true}));
  }
  SECTION("facts") {
    using T = cg::facts;
    CHECK(starts_with(field{&T::driver, T::driver_info{}}, field{&T::runtime, T::runtime_info{}},
                      field{&T::cudnn, T::cudnn_info{}}, field{&T::devices, std::vector<T::device>(5)},
                      field{&T::device_in_use, 6}, field{&T::copies, std::vector<T::copy>(7)},
                      field{&T::variables, std::vector<T::variable>(8)}, field{&T::host, T::host_info{}},
                      field{&T::gaps, std::vector<string>(10)}));
  }
}

TEST_CASE("enumerators keep their values and their names") {
  SECTION("cause") {
    using E = cg::cause;
    CHECK(count_from_zero({E::unknown,
                           E::no_driver,
                           E::stub_driver,
                           E::driver_too_old,
                           E::driver_mismatch,
                           E::no_device,
                           E::devices_hidden,
                           E::device_busy,
                           E::gpu_unsupported,
                           E::cudnn_not_found,
                           E::cudnn_version_mismatch,
                           E::cudnn_incomplete,
                           E::cudnn_mixed,
                           E::dependency_missing,
                           E::memory_held_by_self,
                           E::memory_held_by_others,
                           E::out_of_memory,
                           E::context_corrupted,
                           E::forked_process,
                           E::capture_unprepared,
                           E::invalid_problem,
                           E::unsupported_problem,
                           E::wrong_results,
                           E::invalid_usage}));
    int value = 0;
    for (const string name : {"unknown",
                              "no-driver",
                              "stub-driver",
                              "driver-too-old",
                              "driver-mismatch",
                              "no-device",
                              "devices-hidden",
                              "device-busy",
                              "gpu-unsupported",
                              "cudnn-not-found",
                              "cudnn-version-mismatch",
                              "cudnn-incomplete",
                              "cudnn-mixed",
                              "dependency-missing",
                              "memory-held-by-self",
                              "memory-held-by-others",
                              "out-of-memory",
                              "context-corrupted",
                              "forked-process",
                              "capture-unprepared",
                              "invalid-problem",
                              "unsupported-problem",
                              "wrong-results",
                              "invalid-usage"}) {
      const char* const text = cg::to_string(static_cast<E>(value++));
      CHECK(text == name);
    }
  }
  SECTION("error_kind") {
    using E = cg::error_kind;
    CHECK(count_from_zero(
        {E::environment, E::handle, E::invalid_problem, E::selection, E::memory, E::execution, E::usage}));
    int value = 0;
    for (const string name : {"environment_error", "handle_error", "invalid_problem", "selection_error",
                              "memory_error", "execution_error", "usage_error"}) {
      const char* const text = cg::to_string(static_cast<E>(value++));
      CHECK(text == name);
    }
  }
  SECTION("dtype") {
    using E = cg::dtype;
    CHECK(count_from_zero({E::f32, E::f16, E::bf16, E::f64}));
    int value = 0;
    for (const string name : {"f32", "f16", "bf16", "f64"}) {
      const char* const text = cg::to_string(static_cast<E>(value++));
      CHECK(text == name);
    }
  }
  SECTION("direction") {
    using E = cg::direction;
    CHECK(count_from_zero({E::forward, E::backward_data, E::backward_filter}));
    int value = 0;
    for (const string name : {"forward", "backward-data", "backward-filter"}) {
      const char* const text = cg::to_string(static_cast<E>(value++));
      CHECK(text == name);
    }
  }
  SECTION("layout") {
    using E = cg::layout;
    CHECK(count_from_zero({E::nchw, E::nhwc}));
  }
  SECTION("filter_mode") {
    using E = cg::filter_mode;
    CHECK(count_from_zero({E::cross_correlation, E::convolution}));
  }
  SECTION("growth") {
    using E = cg::growth;
    CHECK(count_from_zero({E::on_demand, E::reserve}));
  }
  SECTION("notice_kind") {
    using E = cg::notice_kind;
    CHECK(count_from_zero({E::warning, E::handle_retry, E::recovery, E::restoration, E::last_resort}));
  }
  SECTION("facts::need") {
    using E = cg::facts::need;
    CHECK(count_from_zero(
        {E::everything, E::precompiled_engines, E::legacy_calls, E::runtime_compilation, E::nothing}));
  }
  SECTION("facts::library_state") {
    using E = cg::facts::library_state;
    CHECK(count_from_zero({E::ok, E::missing, E::damaged, E::other_release, E::lacks_dependency}));
  }
  SECTION("facts::compute_mode") {
    using E = cg::facts::compute_mode;
    CHECK(count_from_zero({E::shared, E::exclusive, E::prohibited}));
  }
}
