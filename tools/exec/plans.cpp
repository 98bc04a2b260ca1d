#include "plans.hpp"

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>
#include <vector>

#include <convguard/detail/problem/problem_map.hpp>

#include "fork_safety.hpp"

namespace convguard::preload::plans {
namespace {

/// A plan that has run this often is the program's choice, whatever others it has kept.
constexpr unsigned launches_to_settle = 32;

struct record {
  std::shared_ptr<const read_plan> read;  // null until it is finalized
  std::uint64_t finalized_at = 0;
  bool has_failed = false;
  unsigned launches = 0;
};

/// An engine with its knobs, of which the program has destroyed a plan.
struct dropped_choice {
  std::size_t configuration;
  std::uint64_t dropped_at;
  bool has_run = false, has_failed = false;
};

struct registry {
  std::mutex mutex;
  std::unordered_map<cudnnBackendDescriptor_t, record> records;
  detail::problem_map<std::vector<dropped_choice>> dropped{1024};
  std::uint64_t clock = 0;
};

registry& all() {
  static auto* const known = new registry;
  return *known;
}

/// What can be asked without the lock, for all addresses with one hash.
struct slot {
  std::atomic<std::uint64_t> settled{0};  // one plan's address, and its kind in the low byte
  std::atomic<unsigned> plans{0};
};
std::array<slot, 16384> slots;

slot& slot_of(const void* descriptor) {
  return slots[std::uint64_t{detail::address_of(descriptor)} * 0x9e3779b97f4a7c15 >> 50];
}

record& record_of(cudnnBackendDescriptor_t plan) {
  const auto [at, is_new] = all().records.try_emplace(plan);
  if (is_new) ++slot_of(plan).plans;
  return at->second;
}

template <class Work>
void with_lock(Work work) {
  const may_lock inside;
  const std::lock_guard lock(all().mutex);
  work(all().records);
}

bool is_covered(const record& r) { return r.read && r.read->kind == plan_kind::covered; }

void note_dropped(const record& r) noexcept try {
  std::vector<dropped_choice>& choices = all().dropped[r.read->read.what];
  const std::size_t configuration = r.read->read.configuration;
  auto same = std::find_if(choices.begin(), choices.end(),
                           [=](const dropped_choice& c) { return c.configuration == configuration; });
  if (same == choices.end()) same = choices.insert(same, {configuration, ++all().clock});
  same->has_run = same->has_run || r.launches > 0;
  same->has_failed = same->has_failed || r.has_failed;
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): its rivals' failures are then rescued
}

bool holds_another(const record& failed) {
  return std::any_of(all().records.begin(), all().records.end(),
                     [&own = failed.read->read](const auto& each) {
                       const record& other = each.second;
                       return is_covered(other) && !other.has_failed && other.read->read.what == own.what &&
                              other.read->read.configuration != own.configuration;
                     });
}

/// XLA builds and destroys a plan for each candidate, and builds each again when it is its turn to be timed.
/// So a plan is on trial if it was built before, along with others, and has never run.
bool is_on_trial(const record& failed) {
  const std::vector<dropped_choice>* const choices = all().dropped.find(failed.read->read.what);
  if (choices == nullptr) return false;
  bool was_listed = false, has_rival = false;
  for (const dropped_choice& c : *choices) {
    const bool is_own = c.configuration == failed.read->read.configuration;
    was_listed = was_listed || (is_own && !c.has_run && c.dropped_at < failed.finalized_at);
    has_rival = has_rival || (!is_own && !c.has_failed);
  }
  return was_listed && has_rival;
}

void read_into_record(cudnnBackendDescriptor_t plan) {
  const may_lock inside;
  // Outside the lock, since a first call of cuDNN's takes the loader's.
  const auto read = std::make_shared<const read_plan>(read_execution_plan(plan));
  with_lock([&](auto& /*records*/) { record_of(plan) = {read, ++all().clock}; });
}

}  // namespace

void note_made(cudnnBackendDescriptor_t plan) noexcept try {
  with_lock([plan](auto& /*records*/) { record_of(plan); });
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it passes unguarded
}

void note_finalized(cudnnBackendDescriptor_t descriptor) noexcept try {
  if (slot_of(descriptor).plans.load(std::memory_order_relaxed) == 0) return;
  bool is_plan = false;
  with_lock([&](auto& records) { is_plan = records.count(descriptor) > 0; });
  if (is_plan) read_into_record(descriptor);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it passes unguarded
}

void forget(cudnnBackendDescriptor_t descriptor) noexcept {
  slot& place = slot_of(descriptor);
  if (place.plans.load(std::memory_order_relaxed) == 0) return;
  with_lock([&](auto& records) {
    const auto gone = records.extract(descriptor);
    if (!gone) return;
    if (is_covered(gone.mapped())) note_dropped(gone.mapped());
    --place.plans;
    place.settled = 0;
  });
}

std::optional<plan_kind> kind_if_settled(cudnnBackendDescriptor_t plan) noexcept {
  const std::uint64_t settled = slot_of(plan).settled.load(std::memory_order_relaxed);
  if (settled == 0 || settled >> 8 != detail::address_of(plan)) return std::nullopt;
  return static_cast<plan_kind>(settled & 0xff);
}

launch begin_launch(cudnnBackendDescriptor_t plan) {
  launch begun;
  with_lock([&](auto& records) {
    const auto found = records.find(plan);
    if (found == records.end() || !found->second.read) return;
    record& r = found->second;
    begun = {r.read, r.has_failed};
    r.launches = std::min(r.launches + 1, launches_to_settle);
    if (!r.has_failed && r.launches == launches_to_settle)
      slot_of(plan).settled =
          std::uint64_t{detail::address_of(plan)} << 8 | static_cast<unsigned>(r.read->kind);
  });
  return begun;
}

bool note_failure(cudnnBackendDescriptor_t plan) {
  bool is_choosing = false;
  with_lock([&](auto& records) {
    const auto found = records.find(plan);
    if (found == records.end()) return;
    record& r = found->second;
    slot_of(plan).settled = 0;
    is_choosing = !std::exchange(r.has_failed, true) && r.launches < launches_to_settle && is_covered(r) &&
                  (holds_another(r) || is_on_trial(r));
  });
  return is_choosing;
}

}  // namespace convguard::preload::plans
