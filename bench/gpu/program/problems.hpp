// Problems come on standard input, one to a line. Each is answered with a line of JSON as soon as it is done,
// so that the program may be stopped at any time.
#pragma once

#include <exception>
#include <functional>
#include <string>

#include <convguard/convguard.hpp>
#include <convguard/detail/base/json_writer.hpp>

namespace kit {

namespace cg = convguard;
using json = cg::detail::json_writer;

inline constexpr std::size_t mib = std::size_t{1} << 20;
inline constexpr std::size_t small_limit = 8 * mib;

/// "DIRECTION TYPE LAYOUT n c h w k r s pad_h pad_w stride_h stride_w groups", as runner/problems.py writes
/// it.
cg::problem read_problem(const std::string& line);

/// `answer` adds its members to the object. A problem that fails gets a "failure" instead, and the others go
/// on unless it has corrupted the CUDA context. The line "ready" comes before the first. Returns the exit
/// status.
int answer_each(const std::function<void(const cg::problem&, json&)>& answer);

void print(json& object);

cg::options limited_to(std::size_t workspace_bytes);

/// Such as "engine 38, split, 4 slices, 6684944 B".
std::string summary(const cg::plan_info& plan);

std::string first_line(const std::exception& failure);

void check(cudaError_t error);

}  // namespace kit
