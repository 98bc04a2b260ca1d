// How much memory a new process needs for a CUDA context, a handle and its first kernels, and how it fails
// with less. Each try is a process of its own, while this one holds the rest of the card.
#include <chrono>
#include <memory>
#include <thread>

#include <convguard/detail/report/explain.hpp>

#include "experiment.hpp"
#include "gpu/ballast.hpp"
#include "verbs.hpp"

namespace kit {
namespace {

struct start_result {
  std::size_t free = 0;  // before the process began
  /// What each stage took, as far as it came: the context, the handle, the first kernels.
  std::vector<std::size_t> taken;
  std::string failure;  // empty if there was none
  bool retried = true;  // the library would try again after this failure of the context or the handle

  [[nodiscard]] bool whole() const { return failure.empty(); }
  [[nodiscard]] bool has_handle() const { return taken.size() >= 2; }
};

class start_trials {
 public:
  explicit start_trials(outcome& found) : found_(found) {}

  /// With `left` bytes free, or else with all that is.
  start_result with(std::optional<std::size_t> left, const char* verb = "start") {
    wait_for_last_process();
    std::optional<card::ballast> held;
    if (left) held.emplace(*left);
    start_result result;
    result.free = card::free_bytes();
    const nlohmann::json answer = ask_new_process(concat({verb, " ", result.free}), "free_after");
    std::string reason;
    if (answer.is_null()) {
      result.failure = "an end without an answer";
      result.retried = false;
    } else {
      std::size_t before = result.free;
      for (const std::size_t after : answer.at("free_after")) {
        result.taken.push_back(before - std::min(before, after));
        before = after;
      }
      result.failure = answer.value("failure", "");
      result.retried = answer.value("retried", true);
      reason = answer.value("reason", "");
    }
    std::string line = concat({verb, " with ", result.free, " B free:"});
    const char* const stages[] = {"context", "handle", "first kernels"};
    for (std::size_t i = 0; i < result.taken.size(); ++i)
      line += concat({" ", stages[i], " ", result.taken[i], " B;"});
    found_.observe(concat({line, " ", result.whole() ? "no failure" : result.failure,
                           reason.empty() ? "" : ", ", reason, result.retried ? "" : "; not retried"}));
    all_retried_ = all_retried_ && result.retried;
    if (!result.whole() && !result.has_handle() && !cg::detail::contains(failures_, result.failure))
      failures_ += concat({failures_.empty() ? "" : ", ", result.failure});
    return result;
  }

  [[nodiscard]] bool all_retried() const { return all_retried_; }
  /// Each distinct failure of the context or the handle.
  [[nodiscard]] const std::string& failures() const { return failures_; }

 private:
  /// The driver may lag behind an exit, and what it frees late would be added to the next try.
  void wait_for_last_process() const {
    for (int i = 0; i < 40 && card::free_bytes() + 2 * mib < usually_free_; ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

  outcome& found_;
  std::size_t usually_free_ = card::free_bytes();
  bool all_retried_ = true;
  std::string failures_;
};

void launch_first_kernels(cudnnHandle_t handle) {
  const cg::problem p = read_problem("forward f32 nchw 2 8 8 8 8 3 3 1 1 1 1 1");
  const cg::cli::operands data(p, 1);
  const backend::first_that_fits first(handle, p, 0, true, peer::errata_for(p));
  first.chosen().launch(handle, backend::variant_pack(data.addresses(), nullptr));
  check(cudaDeviceSynchronize());
}

}  // namespace

int start_once(std::size_t free_bytes, bool fill) {
  if (sim::present()) {  // each simulated process has a card of its own, so this one has to be told
    const std::size_t all = sim::control().status().devices[0].free_bytes;
    sim::control().set_holders({{1, "convguard-kit", all - std::min(all, free_bytes)}});
  }
  cg::detail::preflight();
  json row;
  row.begin_object().begin_array("free_after");
  const auto stage_done = [&] { row.integer({}, static_cast<std::int64_t>(card::free_bytes())); };
  const auto fail = [&](const std::string& failure, const std::string& reason, bool retried) {
    print(row.end_array().text("failure", failure).text("reason", reason).boolean("retried", retried));
    return 0;
  };

  cg::detail::symptom s;
  if (const cudaError_t error = cudaFree(nullptr); error != cudaSuccess) {
    s.cuda_error = error;
    return fail(concat({cudaGetErrorName(error), " for the context"}), {}, cg::detail::retry_can_help(s));
  }
  stage_done();

  std::optional<card::ballast> held;
  if (fill) held.emplace(0);
  cudnnHandle_t handle = nullptr;
  if (const cudnnStatus_t status = cudnnCreate(&handle); status != CUDNN_STATUS_SUCCESS) {
    const cg::attempt failed = cg::detail::cudnn_failure(status, "cudnnCreate").what_failed;
    const std::string reason =
        concat({"'", failed.reason, "'; CUDA's last error is ", cudaGetErrorName(cudaGetLastError())});
    s.cudnn_status = status;
    return fail(failed.status_name + " from cudnnCreate", reason, cg::detail::retry_can_help(s));
  }
  const std::unique_ptr<cudnnContext, decltype(&cudnnDestroy)> owner(handle, cudnnDestroy);
  held.reset();
  stage_done();

  try {
    launch_first_kernels(handle);
  } catch (const std::exception& failure) {
    return fail("the first kernels failed", first_line(failure), true);
  }
  stage_done();
  print(row.end_array());
  return 0;
}

outcome starting_with_little_memory() {
  using cg::detail::format_bytes;
  using cg::detail::room_to_start;
  if (!may_fill_card()) return not_filled();
  check(cudaFree(nullptr));
  outcome found;
  start_trials start(found);
  const start_result roomy = start.with(std::nullopt);
  if (!roomy.whole()) {
    found.answer = concat({"A second process does not start even on an empty card: ", roomy.failure, "."});
    return found;
  }
  const start_result assumed = start.with(room_to_start);

  // Just above the context's size, it is the handle that lacks memory. If that gap is too narrow to hit, the
  // new process fills the card itself.
  const std::size_t context = roomy.taken[0];
  start.with(context / 2);
  bool handle_was_short = false;
  for (const std::size_t more : {0U, 4U, 16U, 64U}) {
    const start_result tight = start.with(context + more * mib);
    handle_was_short = tight.taken.size() == 1;
    if (!tight.taken.empty()) break;
  }
  if (!handle_was_short) start.with(std::nullopt, "start-and-fill");

  // What a start takes grows with the card, so it is measured and not judged.
  found.judge(!start.all_retried(), !start.failures().empty());
  found.answer =
      concat({"The context takes ", format_bytes(context), ", the handle ", format_bytes(roomy.taken[1]),
              " and the first kernels ", format_bytes(roomy.taken[2]), ". With ", format_bytes(assumed.free),
              " free a start ", assumed.whole() ? "succeeds" : "fails", ". Short memory gives ",
              start.failures().empty() ? "no failure" : start.failures(),
              start.all_retried() ? "." : ", and we do not retry all of that."});
  return found;
}

}  // namespace kit
