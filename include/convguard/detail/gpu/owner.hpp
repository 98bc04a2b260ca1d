// The one RAII type behind every handle, descriptor and buffer.
#pragma once

#include <utility>

#include <convguard/core/borrow.hpp>
#include <convguard/detail/gpu/origin.hpp>

namespace convguard::detail {

/// Move-only. Its destructor never throws, and does nothing at exit, after a device reset or after a fork.
template <class Raw, void (*Destroy)(Raw) noexcept, class Origin>
class owner {
 public:
  owner() = default;
  explicit owner(Raw adopted) noexcept : raw_(adopted), origin_(Origin::here()), owns_(true) {
    [[maybe_unused]] static const int watching = os::watch_for_exit();
  }
  owner(borrow_t /*unused*/, Raw borrowed) noexcept : raw_(borrowed) {}

  owner(owner&& other) noexcept { swap(other); }
  owner& operator=(owner&& other) noexcept {
    owner(std::move(other)).swap(*this);
    return *this;
  }
  ~owner() {
    if (owns_) origin_.if_alive([this] { Destroy(raw_); });
  }

  /// As an assignment, for a caller that knows the origin to be alive and unchanged.
  void replace(Raw adopted) noexcept {
    if (owns_) return Destroy(std::exchange(raw_, adopted));
    *this = owner(adopted);
  }

  /// The caller destroys it from now on.
  [[nodiscard]] Raw release() noexcept {
    owns_ = false;
    return std::exchange(raw_, Raw{});
  }

  [[nodiscard]] Raw get() const noexcept { return raw_; }
  [[nodiscard]] bool owns() const noexcept { return owns_; }

 private:
  void swap(owner& other) noexcept {
    std::swap(raw_, other.raw_);
    std::swap(origin_, other.origin_);
    std::swap(owns_, other.owns_);
  }

  Raw raw_{};
  Origin origin_;
  bool owns_ = false;
};

}  // namespace convguard::detail
