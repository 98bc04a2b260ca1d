// cuDNN's own call under watch: with a snapshot of its output, or with its result checked.
#pragma once

#include <optional>
#include <string>

#include <convguard/detail/compat/drop_in_contexts.hpp>
#include <convguard/detail/execution/enter.hpp>
#include <convguard/detail/execution/output_guard.hpp>
#include <convguard/detail/verify/verification.hpp>

namespace convguard::detail {

/// Makes the call that the program wrote. It refers to a callable that must outlive it.
class own_call {
 public:
  template <class Call>
  explicit own_call(const Call* call)
      : call_(call), make_([](const void* erased) { return (*static_cast<const Call*>(erased))(); }) {}

  cudnnStatus_t operator()() const { return make_(call_); }

 private:
  const void* call_;
  cudnnStatus_t (*make_)(const void*);
};

struct watched_outcome {
  std::optional<cudnnStatus_t> status;  ///< Nothing if the call was not made.
  std::optional<std::string> fault;     ///< What is wrong with a result that cuDNN called a success.
  bool verified = false;
  bool restored = false;  ///< The output holds what it held before.
};

/// Not during a capture. Whatever goes wrong with the watching only leaves the call unwatched.
inline watched_outcome watch(cudnnHandle_t handle, const translation& read, const buffers& data, bool verify,
                             own_call own) {
  watched_outcome seen;
  const problem& p = read.what;
  const addresses at = addresses_of(data, p);
  try {
    enter(*drop_in_contexts::all().of(handle), {&p, {}, &at}, [&](const call& c) {
      for (const role r : all_roles) {
        if (find_tensor(p, r) != nullptr &&
            (at[index(r)] == nullptr || !c.context.pointers.reachable(at[index(r)])))
          return;
      }
      const relaxed_capture_scope relaxed;
      output_guard output(c, p);
      output.save(verify ? nullptr : &c.context.memory.of(c.stream).for_snapshots);
      std::optional<verification> check;
      if (verify) check.emplace(p, read.how, at, output.saved_on_cpu(), c.stream);
      seen.status = own();
      if (seen.status == CUDNN_STATUS_SUCCESS && check) seen.fault = check->fault();
      seen.verified = seen.status == CUDNN_STATUS_SUCCESS && check && check->conclusive();
      if (seen.status == CUDNN_STATUS_SUCCESS && !seen.fault) return;
      c.context.output_touched = !is_refusal(*seen.status);
      output.restore();
      seen.restored = reads_output(p);
    });
  } catch (const error&) {  // NOLINT(bugprone-empty-catch)
  }
  return seen;
}

}  // namespace convguard::detail
