// Loads and stores.
#include <set>

#include "ptx/code.hpp"

namespace sim::ptx {
namespace {

enum class space { parameter, global, shared };

void count_sectors(profile& counts, const lanes<std::uint64_t>& addresses, std::size_t bytes, mask active) {
  std::set<std::uint64_t> distinct, sectors;
  for_each_lane(active, [&](unsigned i) {
    distinct.insert(addresses[i]);
    sectors.insert(addresses[i] / 32);
  });
  counts.loaded_bytes += distinct.size() * bytes;
  counts.sector_bytes += sectors.size() * 32;
}

/// The banks serve 128 bytes at a time: a warp's words, half a warp's pairs, or a quarter's fours.
void count_conflicts(profile& counts, const lanes<std::uint64_t>& addresses, std::size_t bytes, mask active) {
  const auto words_of_lane = static_cast<unsigned>((bytes + 3) / 4);
  const unsigned together = warp_size / words_of_lane;
  for (unsigned first = 0; first < warp_size; first += together) {
    std::vector<std::uint64_t> words;
    for_each_lane(active & (all_lanes >> (warp_size - together)) << first, [&](unsigned i) {
      for (unsigned word = 0; word < words_of_lane; ++word) words.push_back(addresses[i] / 4 + word);
    });
    counts.bank_conflict = std::max(counts.bank_conflict, bank_conflict(words));
  }
}

/// `Count` elements of type `T`, in registers of type `Register`.
template <space Space, bool Stores, class T, class Register, std::size_t Count>
void access(const warp& w, const instruction& in, mask active) {
  constexpr std::size_t bytes = Count * sizeof(T);
  lanes<std::uint64_t> addresses = w.get<std::uint64_t>(in.operands[Stores ? 0 : Count]);
  for (std::uint64_t& address : addresses) address += static_cast<std::uint64_t>(in.number);
  std::array<lanes<Register>, Count> values;
  for (std::size_t k = 0; k < Count; ++k) values[k] = w.get<Register>(in.operands[Stores ? k + 1 : k]);

  for_each_lane(active, [&](unsigned i) {
    std::byte* data = nullptr;
    if constexpr (Space == space::shared) {
      data = w.shared.reach<bytes, Stores>(addresses[i], w.first_thread + i);
    } else if (addresses[i] % bytes != 0) {
      throw kernel_fault{"misaligned", "an access of " + std::to_string(bytes) + " bytes is misaligned"};
    } else if constexpr (Space == space::global) {
      data = w.how.memory.reach(addresses[i], bytes, Stores);
    } else {
      if (addresses[i] >= w.parameter_bytes || addresses[i] + bytes > w.parameter_bytes)
        throw kernel_fault{"out-of-bounds", "a load lies outside the parameters"};
      data = static_cast<std::byte*>(const_cast<void*>(w.how.parameters)) + addresses[i];
    }
    for (std::size_t k = 0; k < Count; ++k) {
      auto element = static_cast<T>(values[k][i]);
      Stores ? std::memcpy(data + k * sizeof(T), &element, sizeof(T))
             : std::memcpy(&element, data + k * sizeof(T), sizeof(T));
      values[k][i] = static_cast<Register>(element);  // NOLINT(bugprone-signed-char-misuse)
    }
  });
  for (std::size_t k = 0; k < Count && !Stores; ++k) w.set(in.operands[k], values[k], all_lanes);

  if (w.how.profile == nullptr) return;
  if (Space == space::global && !Stores) count_sectors(*w.how.profile, addresses, bytes, active);
  if (Space == space::shared) count_conflicts(*w.how.profile, addresses, bytes, active);
}

/// Nearly always every lane wants the same parameter, and kernels load many.
template <class T, class Register, std::size_t Count>
void load_parameter(const warp& w, const instruction& in, mask active) {
  const lanes<std::uint64_t> addresses = w.get<std::uint64_t>(in.operands[Count]);
  const auto first = static_cast<unsigned>(__builtin_ctz(active));
  const bool is_uniform = std::count(addresses.begin(), addresses.end(), addresses[0]) == warp_size;
  access<space::parameter, false, T, Register, Count>(w, in, is_uniform ? mask{1} << first : active);
  for (std::size_t k = 0; k < Count && is_uniform; ++k) {
    lanes<Register> values;
    values.fill(w.get<Register>(in.operands[k])[first]);
    w.set(in.operands[k], values, active);
  }
}

template <class T, class Register, std::size_t Count>
void decode_space(const spelling& spelt, instruction& made) {
  const bool stores = spelt.parts[0] == "st";
  if constexpr (Count * sizeof(T) <= 16) {
    if (spelt.parts[1] == "param" && !stores) made.run = load_parameter<T, Register, Count>;
    if (spelt.parts[1] == "global")
      made.run = stores ? access<space::global, true, T, Register, Count>
                        : access<space::global, false, T, Register, Count>;
    if (spelt.parts[1] == "shared")
      made.run = stores ? access<space::shared, true, T, Register, Count>
                        : access<space::shared, false, T, Register, Count>;
  }
}

template <class T>
void decode_element(const spelling& spelt, instruction& made) {
  const std::size_t count = spelt.has("v4") ? 4 : spelt.has("v2") ? 2 : 1;
  if (made.operands.size() != count + 1) return;
  if (count == 4) decode_space<T, storage<T>, 4>(spelt, made);
  if (count == 2) decode_space<T, storage<T>, 2>(spelt, made);
  if (count == 1) decode_space<T, storage<T>, 1>(spelt, made);
  if (count == 1 && spelt.operand_bytes[spelt.parts[0] == "st" ? 1 : 0] == 8)
    decode_space<T, std::uint64_t, 1>(spelt, made);
}

}  // namespace

void decode_access(const spelling& spelt, instruction& made) {
  if ((spelt.parts[0] != "ld" && spelt.parts[0] != "st") || spelt.parts.size() < 3) return;
  with_type(spelt.type(), [&](auto tag) {
    using T = typename decltype(tag)::type;
    // A float moves as its bits.
    decode_element<std::conditional_t<std::is_floating_point_v<T>, storage<T>, T>>(spelt, made);
  });
}

}  // namespace sim::ptx
