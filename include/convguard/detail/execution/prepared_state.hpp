// The state behind a prepared convolution: references into its context's cache of plans.
#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <string>
#include <utility>

#include <convguard/detail/execution/launch.hpp>

namespace convguard::detail {

class prepared_state {
 public:
  prepared_state(std::shared_ptr<context_state> owner, const problem& p, std::string name)
      : context(std::move(owner)), label(std::move(name)), as_described(p), what_(p) {}
  prepared_state(const prepared_state&) = delete;
  prepared_state& operator=(const prepared_state&) = delete;
  ~prepared_state() {
    context->origin.if_alive([this] { newest_first_.clear(); });  // cuDNN may unload kernels
  }

  [[nodiscard]] const problem& what() const { return what_; }
  [[nodiscard]] const plan_info& last_plan() const { return last_->caller.info; }

  /// Makes `p` the problem, with its plan and workspace ready. If that throws, the old problem stays.
  void prepare(const call& c, const problem& p) {
    use& next = use_for(c, p);
    detail::prepare(c, next.entry, next.caller);
    what_ = p;
    last_ = usual_ = &next;
  }

  /// The same, but leaves the planning to the next call.
  void change_to(const problem& valid) {
    what_ = valid;
    usual_ = nullptr;
  }

  /// Addresses that are less aligned than promised, or a residual that now is the output, get a plan of their
  /// own.
  const plan_info& run(const call& c) {
    if (!suits(what_, *c.at)) {
      last_ = &use_for(c, suited(what_, *c.at));
    } else {
      if (usual_ == nullptr || !usual_->entry->terms.cover(c.numerics(), c.limit()))
        usual_ = &use_for(c, what_);
      last_ = usual_;
    }
    return launch(c, last_->entry, last_->caller);
  }

  const std::shared_ptr<context_state> context;
  const std::string label;
  const problem as_described;
  bool calls_bring_workspace = false;  ///< So a resize must not allocate one.

 private:
  /// One size, alignment and policy. The reference keeps the entry when the cache evicts it.
  struct use {
    std::shared_ptr<plan_entry> entry;
    caller_state caller;
  };

  use& use_for(const call& c, const problem& p) {
    constexpr std::size_t most = 64;
    const auto serves = [&](const use& u) {
      return u.entry->terms.cover(c.numerics(), c.limit()) && u.entry->what == p;
    };
    if (const auto known = std::find_if(newest_first_.begin(), newest_first_.end(), serves);
        known != newest_first_.end()) {
      newest_first_.splice(newest_first_.begin(), newest_first_, known);
      return *known;
    }
    newest_first_.push_front({entry_for(c, p), {}});
    if (newest_first_.size() > most) {
      auto oldest = std::prev(newest_first_.end());
      while (&*oldest == last_ || &*oldest == usual_) --oldest;
      const relaxed_capture_scope relaxed;
      newest_first_.erase(oldest);
    }
    return newest_first_.front();
  }

  problem what_;
  std::list<use> newest_first_;
  use* usual_ = nullptr;  // for `what_` itself, on the terms of its last call
  use* last_ = nullptr;
};

}  // namespace convguard::detail
