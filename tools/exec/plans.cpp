#include "plans.hpp"

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "fork_safety.hpp"

namespace convguard::preload::plans {
namespace {

/// A plan that has run this often is the program's choice, whatever others it has kept.
constexpr unsigned launches_to_settle = 32;

struct record {
  std::shared_ptr<const read_plan> read;  // null until it is needed
  bool is_finalized = false;
  bool has_failed = false;
  unsigned launches = 0;
};

struct registry {
  std::mutex mutex;
  std::unordered_map<cudnnBackendDescriptor_t, record> records;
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

bool is_alternative(const read_plan& other, const read_plan& failed) {
  return other.kind == plan_kind::covered && other.read.what == failed.read.what &&
         other.read.configuration != failed.read.configuration;
}

}  // namespace

void note_made(cudnnBackendDescriptor_t plan) noexcept try {
  with_lock([plan](auto& /*records*/) { record_of(plan); });
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is noted at its first launch
}

void note_finalized(cudnnBackendDescriptor_t descriptor) noexcept {
  if (slot_of(descriptor).plans.load(std::memory_order_relaxed) == 0) return;
  with_lock([descriptor](auto& records) {
    if (const auto found = records.find(descriptor); found != records.end())
      found->second = {nullptr, true, false, 0};
  });
}

void forget(cudnnBackendDescriptor_t descriptor) noexcept {
  slot& place = slot_of(descriptor);
  if (place.plans.load(std::memory_order_relaxed) == 0) return;
  with_lock([&](auto& records) {
    if (records.erase(descriptor) == 0) return;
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
  with_lock([&](auto& /*records*/) {
    record& r = record_of(plan);
    begun = {r.read, r.has_failed};
    r.launches = std::min(r.launches + 1, launches_to_settle);
    if (r.read && !r.has_failed && r.launches == launches_to_settle)
      slot_of(plan).settled =
          std::uint64_t{detail::address_of(plan)} << 8 | static_cast<unsigned>(r.read->kind);
  });
  if (begun.plan) return begun;
  // Outside the lock, since a first call of cuDNN's takes the loader's.
  begun.plan = std::make_shared<read_plan>(read_execution_plan(plan));
  with_lock([&](auto& /*records*/) { record_of(plan).read = begun.plan; });
  return begun;
}

bool note_failure(cudnnBackendDescriptor_t plan) {
  bool has_alternative = false;
  with_lock([&](auto& records) {
    record& failed = record_of(plan);
    slot_of(plan).settled = 0;
    if (std::exchange(failed.has_failed, true) || failed.launches == launches_to_settle || !failed.read)
      return;
    for (auto& [other, r] : records) {
      if (has_alternative || !r.is_finalized || r.has_failed) continue;
      if (!r.read) r.read = std::make_shared<read_plan>(read_execution_plan(other));
      has_alternative = is_alternative(*r.read, *failed.read);
    }
  });
  return has_alternative;
}

}  // namespace convguard::preload::plans
