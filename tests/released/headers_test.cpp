// Each header by its own path, before those that include it, and names that it must declare.
// CMakeLists.txt says what may change here.

// A user's header may do this to avoid including ours.
namespace convguard {
class context;
}  // namespace convguard
int device_of(const convguard::context& gpu);

#include <convguard/core/config.hpp>
#if !defined(CONVGUARD_VERSION_MAJOR) || !defined(CONVGUARD_VERSION_MINOR) || \
    !defined(CONVGUARD_VERSION_PATCH)
#error "a version macro is missing"
#elif CONVGUARD_VERSION_MAJOR * 10000 + CONVGUARD_VERSION_MINOR * 100 + CONVGUARD_VERSION_PATCH < 100
#error "the version is below 0.1.0"
#endif

#include <convguard/core/attempt.hpp>
namespace declared {
using convguard::attempt;
}  // namespace declared

#include <convguard/core/cause.hpp>
namespace declared {
using convguard::cause, convguard::finding;
}  // namespace declared
using text_of_cause = decltype(convguard::to_string(convguard::cause{}));

#include <convguard/core/dims.hpp>
namespace declared {
using convguard::dims;
}  // namespace declared
using text_of_dims = decltype(convguard::to_string(convguard::dims{}));

#include <convguard/core/dtype.hpp>
namespace declared {
using convguard::dtype, convguard::size_of;
}  // namespace declared

#include <convguard/core/facts.hpp>
namespace declared {
using convguard::facts;
}  // namespace declared

#include <convguard/core/tensor.hpp>
namespace declared {
using convguard::layout, convguard::tensor, convguard::tensor_desc;
}  // namespace declared

#include <convguard/core/geometry.hpp>
namespace declared {
using convguard::filter_mode, convguard::geometry;
}  // namespace declared

#include <convguard/core/epilogue.hpp>
namespace declared {
using convguard::epilogue;
}  // namespace declared

#include <convguard/core/problem.hpp>
namespace declared {
using convguard::buffers, convguard::direction, convguard::problem;
}  // namespace declared

#include <convguard/core/problem_text.hpp>
using text_of_problem = decltype(convguard::to_string(convguard::problem{}));

#include <convguard/core/notice.hpp>
namespace declared {
using convguard::counters, convguard::notice, convguard::notice_kind;
}  // namespace declared

#include <convguard/core/report.hpp>
namespace declared {
using convguard::error_kind, convguard::memory_figures, convguard::report, convguard::unlimited;
}  // namespace declared

#include <convguard/core/policy.hpp>
namespace declared {
using convguard::growth, convguard::memory_policy, convguard::policy;
}  // namespace declared

#include <convguard/core/report_text.hpp>
namespace declared {
using convguard::to_json;
}  // namespace declared
using text_of_report = decltype(convguard::to_string(convguard::report{}));

#include <convguard/core/errors.hpp>
namespace declared {
using convguard::error, convguard::environment_error, convguard::handle_error, convguard::invalid_problem,
    convguard::selection_error, convguard::memory_error, convguard::execution_error, convguard::usage_error,
    convguard::outcome, convguard::try_call;
}  // namespace declared

#include <convguard/core/choice.hpp>
namespace declared {
using convguard::plan_info;
}  // namespace declared

#include <convguard/core/shape.hpp>
namespace declared {
using convguard::output_shape, convguard::transposed_output_shape, convguard::with_batch;
}  // namespace declared

#include <convguard/compat.h>
using c_function = decltype(convguardCreate);

#include <convguard/resources.hpp>
namespace declared {
using convguard::borrow, convguard::borrow_t, convguard::device_buffer, convguard::event, convguard::handle,
    convguard::stream;
}  // namespace declared

#include <convguard/planner.hpp>
namespace declared {
using convguard::planner, convguard::options;
}  // namespace declared

#include <convguard/context.hpp>
namespace declared {
using convguard::allocator, convguard::errata, convguard::host_resources, convguard::last_resort_function,
    convguard::memory_span, convguard::memory_usage, convguard::reclaim_hook, convguard::retry_policy;
}  // namespace declared
int device_of(const convguard::context& gpu) { return gpu.device(); }

#include <convguard/calls.hpp>
namespace declared {
using convguard::forward, convguard::backward_data, convguard::backward_filter, convguard::backward_bias,
    convguard::transposed, convguard::run;
}  // namespace declared

#include <convguard/convolution.hpp>
namespace declared {
using convguard::convolution;
}  // namespace declared

#include <convguard/convguard.hpp>

#include <convguard/autotune.hpp>
namespace declared {
using convguard::autotune;
}  // namespace declared

#include <convguard/cache_file.hpp>
namespace declared {
using convguard::cache_file;
}  // namespace declared

#include <convguard/compat/last_report.hpp>
namespace declared {
using convguard::last_report;
}  // namespace declared

#include <convguard/compat/check.hpp>
#if !defined(CONVGUARD_CHECK)
#error "CONVGUARD_CHECK is missing"
#endif

#include <convguard/compat/descriptors.hpp>
namespace declared {
using convguard::tensor_descriptor, convguard::filter_descriptor, convguard::convolution_descriptor,
    convguard::activation_descriptor;
}  // namespace declared

#include <convguard/compat/drop_ins.hpp>

#include <convguard/compat/checked.hpp>
namespace declared {
using convguard::checked::create;
}  // namespace declared

#include <convguard/compat.hpp>

// For from_c.c.
#include <convguard/compat/implementation.hpp>
