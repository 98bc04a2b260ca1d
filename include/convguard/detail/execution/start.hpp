// Starting CUDA and cuDNN, again and again while that can help.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include <convguard/detail/gpu/graph_resources.hpp>
#include <convguard/detail/gpu/handle.hpp>
#include <convguard/detail/gpu/reclaim.hpp>
#include <convguard/detail/report/explain.hpp>
#include <convguard/detail/report/fail.hpp>
#include <convguard/detail/report/installation.hpp>
#include <convguard/detail/report/notify.hpp>

namespace convguard::detail {

struct started {
  int device = -1;
  int device_count = 0;
  handle_owner handle;
  int retries = 0;
  bool cuda_works = false;                    ///< So a failure is cuDNN's.
  std::shared_ptr<const report> cudnn_fault;  ///< If so, no call may reach cuDNN, which might abort.
};

/// Throws `call_failure`.
inline void start_once(std::optional<int> device, cudnnHandle_t lent, started& result, symptom& s) {
  result.cuda_works = false;
  CONVGUARD_DETAIL_CUDA(cudaGetDeviceCount(&result.device_count)).check();
  result.device = device ? *device : current_device();
  if (result.device >= result.device_count) {
    report r;
    r.kind = error_kind::environment;
    r.cause = cause::no_device;
    r.message =
        concat({"device ", result.device, " was asked for, but this process sees ", result.device_count});
    r.remedy =
        concat({"ask for a device below ", result.device_count, "; those that are visible count from 0"});
    fail(std::move(r), {result.device});
  }
  const int capability = compute_capability(result.device);
  result.cuda_works = true;
  if (!result.cudnn_fault) require_supported_gpu(capability, {result.device});
  result.cuda_works = false;
  const device_scope on_device(result.device);
  // This makes the CUDA context. CUDA says more exactly than cuDNN why that fails.
  CONVGUARD_DETAIL_CUDA(cudaFree(nullptr)).check();
  result.cuda_works = true;
  if (lent != nullptr || result.cudnn_fault) {
    result.handle = handle_owner(borrow, lent);
    return;
  }
  cudnnHandle_t raw = nullptr;
  const cudnnStatus_t status = cudnnCreate(&raw);
  s.had_room = status != CUDNN_STATUS_SUCCESS && has_unreported_room(room_to_start);
  check_cudnn(status, "cudnnCreate");
  result.handle = handle_owner(raw);
}

/// `pool` is that of the context's siblings, if it has any.
CONVGUARD_COLD inline void start_with_retries(const effective_options& o, std::optional<int> device,
                                              cudnnHandle_t lent, const memory_budget* pool,
                                              started& result) {
  constexpr std::chrono::milliseconds longest_delay{2000};
  static const process_origin first_start;
  symptom s;
  s.forked = first_start.forked();
  s.pending_error = s.forked ? 0 : cudaPeekAtLastError();
  if (!s.forked) graph_registry::all().collect();
  const relaxed_capture_scope relaxed;
  report r;
  result.retries = 0;
  for (auto delay = o.retry.first_delay;; ++result.retries) {
    try {
      start_once(device, lent, result, s);
      break;
    } catch (const call_failure& failure) {
      r.attempts.push_back(failure.what_failed);
      note_failure(s, failure);
      s.device = result.device;
      // When CUDA cannot start, it gives that answer to every question, the one about pending errors too.
      if (s.pending_error == s.cuda_error && !is_sticky(s.cuda_error)) s.pending_error = 0;
      if (result.retries >= o.retry.retries || !retry_can_help(s, result.retries > 0)) {
        r.kind = error_kind::handle;
        r.message = concat({"cuDNN could not start: ", failure.what_failed.call, " failed with ",
                            failure.what_failed.status_name});
        r.memory.held_bytes = pool != nullptr ? pool->held() : 0;
        fail(std::move(r), s);
      }
    }
    r.attempts.push_back(
        own_step("trim", {"gave back ", format_bytes(pool != nullptr ? trim_pool(*pool) : 0)}));
    run_hooks(o.reclaim_hooks, room_to_start, r.attempts);
    if (result.retries == 0) continue;
    r.attempts.push_back(own_step("wait", {"for memory to come free"}));
    std::this_thread::sleep_for(delay);
    delay = std::min(2 * delay, std::max(delay, longest_delay));
  }
  if (result.retries > 0 && !result.cudnn_fault) {
    notify(o, {notice_kind::handle_retry,
               concat({"cuDNN started at try ", result.retries + 1}),
               {},
               {},
               std::move(r.attempts)});
  }
}

/// For a caller that will call cuDNN itself, and so cannot go on without it.
inline handle_owner start_cudnn(const effective_options& o, std::optional<int> device) {
  spare_error();
  preflight();
  started result;
  start_with_retries(o, device, nullptr, nullptr, result);
  return std::move(result.handle);
}

/// Makes a handle, or takes the lent one. If cuDNN is at fault and the policy allows it, or a sibling has
/// already found `cudnn_fault`, it starts CUDA alone.
CONVGUARD_COLD inline started start(const effective_options& o, std::optional<int> device, cudnnHandle_t lent,
                                    const memory_budget* pool,
                                    std::shared_ptr<const report> cudnn_fault = nullptr) {
  spare_error();
  started result;
  result.cudnn_fault = std::move(cudnn_fault);
  const bool was_known = result.cudnn_fault != nullptr;
  try {
    result.cuda_works = !was_known;  // for all that is known yet
    if (!was_known) preflight();
    start_with_retries(o, device, lent, pool, result);
    return result;
  } catch (const error& failure) {
    if (was_known || !result.cuda_works || is_callers_mistake(failure.cause()) ||
        failure.cause() == cause::context_corrupted)
      throw;
    if (!o.policy.finish_without_cudnn) {
      report r = failure.report();
      r.remedy += offer_to_finish;
      raise(std::move(r));
    }
    result.cudnn_fault = std::make_shared<const report>(failure.report());
  }
  start_with_retries(o, device, lent, pool, result);
  const report& why = *result.cudnn_fault;
  notify(o, {notice_kind::warning,
             concat({"going on without cuDNN: ", to_string(why)}),
             {},
             {},
             why.attempts,
             why});
  return result;
}

}  // namespace convguard::detail
