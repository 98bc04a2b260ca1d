// The tag for referring to a resource without owning it.
#pragma once

namespace convguard {

/// The type of `borrow`.
struct borrow_t {};
/// Selects the constructor that only refers to your resource, and never destroys it.
inline constexpr borrow_t borrow{};

}  // namespace convguard
