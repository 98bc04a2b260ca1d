// The instructions that a whole warp executes together: shuffles and WMMA.
#include "ptx/code.hpp"

namespace sim::ptx {
namespace {

void butterfly(const warp& w, const instruction& in, mask active) {
  const auto given = w.get<std::uint32_t>(in.operands[1]), distance = w.get<std::uint32_t>(in.operands[2]);
  if (w.get<std::uint32_t>(in.operands[3])[0] != warp_size - 1 || w.get<mask>(in.operands[4])[0] != all_lanes)
    throw kernel_fault{"unsimulated", "only shuffles of a whole warp are known"};
  lanes<std::uint32_t> results;
  for (unsigned i = 0; i < warp_size; ++i) results[i] = given[(i ^ distance[i]) % warp_size];
  w.set(in.operands[0], results, active);
}

// The manual does not say how a matrix is spread over the lanes. Here its words are dealt out in the order in
// which they lay in memory, so a product whose layouts are not those of its loads comes out wrong, as on a
// card.
enum form_bit : unsigned {
  is_bf16 = 1,
  is_tf32 = 2,
  a_by_columns = 4,
  b_by_columns = 8,
  is_short_line = 16,
  is_sums = 32
};
constexpr unsigned side = 16;

/// The same in every lane, or it is a fault.
template <class T>
T uniform(const warp& w, place at) {
  const lanes<T> values = w.get<T>(at);
  if (std::count(values.begin(), values.end(), values[0]) != warp_size)
    throw kernel_fault{"race", "the lanes of a warp give WMMA different matrices"};
  return values[0];
}

/// Calls `visit` with each 32 bytes of a matrix in shared memory, and the number of their first word.
template <bool Stores, class Visit>
void for_each_piece(const warp& w, const instruction& in, place address, Visit visit) {
  const std::size_t element = (in.form & (is_tf32 | is_sums)) != 0 ? 4 : 2;
  const std::size_t line_bytes = ((in.form & is_short_line) != 0 ? side / 2 : side) * element;
  const std::size_t lines = ((in.form & is_sums) != 0 ? 1024 : 512) / line_bytes;
  const std::uint64_t start = uniform<std::uint64_t>(w, address) + static_cast<std::uint64_t>(in.number);
  const std::size_t pitch = uniform<std::uint32_t>(w, in.operands.back()) * element;
  if (start % 32 != 0 || pitch % 16 != 0 || pitch < line_bytes)
    throw kernel_fault{
        "misaligned",
        "WMMA needs an address that is a multiple of 32 bytes, and lines a multiple of 16 apart"};
  for (std::size_t line = 0; line < lines; ++line) {
    for (std::size_t done = 0; done < line_bytes; done += 32)
      visit(w.shared.reach<32, Stores>(start + line * pitch + done, shared_memory::whole_warp(w.first_thread),
                                       16),
            (line * line_bytes + done) / 4);
  }
  if (w.how.profile == nullptr) return;
  // A card takes 16 bytes from each of eight lines at a time.
  std::vector<std::uint64_t> words(warp_size);
  for (std::size_t i = 0; i < warp_size; ++i) words[i] = (start + i / 4 * pitch) / 4 + i % 4;
  w.how.profile->bank_conflict = std::max(w.how.profile->bank_conflict, bank_conflict(words));
}

/// Registers that follow each other in an instruction, as one row of words.
using fragment = std::array<std::uint32_t, 8 * std::size_t{warp_size}>;

fragment fragment_at(const warp& w, const instruction& in, std::size_t first, std::size_t registers) {
  fragment words{};
  for (std::size_t k = 0; k < registers; ++k)
    std::memcpy(&words[k * warp_size], w.file + in.operands[first + k], sizeof(lanes<std::uint32_t>));
  return words;
}

void set_fragment(const warp& w, const instruction& in, const void* words, std::size_t registers) {
  constexpr std::size_t bytes = sizeof(lanes<std::uint32_t>);
  for (std::size_t k = 0; k < registers; ++k)
    std::memcpy(w.file + in.operands[k], static_cast<const std::byte*>(words) + k * bytes, bytes);
}

void load_matrix(const warp& w, const instruction& in, mask /*active*/) {
  const std::size_t registers = in.operands.size() - 2;
  fragment words{};
  for_each_piece<false>(w, in, in.operands[registers],
                        [&](const std::byte* piece, std::size_t at) { std::memcpy(&words[at], piece, 32); });
  set_fragment(w, in, words.data(), registers);
}

void store_matrix(const warp& w, const instruction& in, mask /*active*/) {
  const fragment words = fragment_at(w, in, 1, 8);
  for_each_piece<true>(w, in, in.operands[0],
                       [&](std::byte* piece, std::size_t at) { std::memcpy(piece, &words[at], 32); });
}

using matrix = std::array<std::array<float, side>, side>;

/// With a line for each term. TF32 ignores the lowest 13 bits.
matrix by_terms(const fragment& words, unsigned form, bool terms_lie_side_by_side) {
  const unsigned terms = (form & is_tf32) != 0 ? side / 2 : side;
  matrix values{};
  for (unsigned i = 0; i < terms * side; ++i) {
    const auto half = static_cast<std::uint16_t>(words[i / 2] >> i % 2 * 16);
    const std::uint32_t bits = (form & is_tf32) != 0 ? words[i] & ~0x1fffU : std::uint32_t{half} << 16;
    float& value = terms_lie_side_by_side ? values[i % terms][i / terms] : values[i / side][i % side];
    std::memcpy(&value, &bits, sizeof value);
    if ((form & (is_tf32 | is_bf16)) == 0) value = from_f16(half);
  }
  return values;
}

void multiply_matrices(const warp& w, const instruction& in, mask /*active*/) {
  const std::size_t registers = (in.operands.size() - 16) / 2;
  const matrix a = by_terms(fragment_at(w, in, 8, 4), in.form, (in.form & a_by_columns) == 0);
  const matrix b = by_terms(fragment_at(w, in, 8 + registers, 4), in.form, (in.form & b_by_columns) != 0);
  matrix sums;
  std::memcpy(sums.data(), fragment_at(w, in, 8 + 2 * registers, 8).data(), sizeof sums);
  for (unsigned term = 0; term < ((in.form & is_tf32) != 0 ? side / 2 : side); ++term) {
    for (unsigned i = 0; i < side; ++i) {
      for (unsigned j = 0; j < side; ++j) sums[i][j] += a[term][i] * b[term][j];
    }
  }
  set_fragment(w, in, sums.data(), 8);
}

void decode_wmma(const spelling& spelt, instruction& made) {
  const bool tf32 = spelt.has("tf32"), multiplies = spelt.parts[1] == "mma",
             stores = spelt.parts[1] == "store";
  if (spelt.parts.size() < 9 || !spelt.has("sync") ||
      !(spelt.has(tf32 ? "m16n16k8" : "m16n16k16") || (stores && spelt.has("m16n16k8"))))
    return;
  const std::size_t registers = tf32 || spelt.has("bf16") ? 4 : 8;
  made.form = (tf32 ? is_tf32 : 0U) | (spelt.has("bf16") ? is_bf16 : 0U);
  if (multiplies && spelt.type() == "f32" && made.operands.size() == 16 + 2 * registers) {
    made.form |=
        (spelt.parts[4] == "col" ? a_by_columns : 0U) | (spelt.parts[5] == "col" ? b_by_columns : 0U);
    made.run = multiply_matrices;
  }
  if (!spelt.has("shared") || made.operands.size() != registers + 2) return;
  if (stores && spelt.has("row") && spelt.type() == "f32") {
    made.form = is_sums;
    made.run = store_matrix;
  } else if (spelt.parts[1] == "load" && spelt.type() != "f32") {
    made.form |= tf32 && spelt.has("a") == spelt.has("row") ? is_short_line : 0U;
    made.run = load_matrix;
  }
}

}  // namespace

void decode_collective(const spelling& spelt, instruction& made) {
  if (spelt.parts[0] != "shfl" && spelt.parts[0] != "wmma") return;
  made.kind = instruction::flow::collective;
  if (spelt.has("bfly") && spelt.has("sync") && made.operands.size() == 5) made.run = butterfly;
  if (spelt.parts[0] == "wmma") decode_wmma(spelt, made);
}

}  // namespace sim::ptx
