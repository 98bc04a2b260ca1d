// The ways in which a block of the implicit GEMM multiplies its tiles. Each keeps 64 f32 sums in each thread.

namespace convguard::detail::kernels {

/// The lines of a tile in shared memory are 16 bytes longer than their contents, which spreads them over the
/// banks.
template <class Stored>
constexpr uint32_t pitch_of(uint32_t length) {
  return length + 16 / static_cast<uint32_t>(sizeof(Stored));
}
inline constexpr uint32_t sums_pitch = pitch_of<float>(block_columns);

/// With multiply-adds, on any card. A thread has four squares of 4 by 4, half a tile apart.
template <uint32_t InputBytes>
struct register_product {
  using stored = float;
  static constexpr uint32_t input_bytes = InputBytes;

  const uint32_t row = thread_in_block() / 8 * 4, column = thread_in_block() % 8 * 4;
  std::array<eight, 8> sums{};

  template <class Visit>
  static void with_conversion([[maybe_unused]] dtype type, Visit visit) {
    if constexpr (InputBytes == 4) {
      visit([](uint32_t raw) { return bit_cast<float>(raw); });
    } else if (type == dtype::f16) {
      visit([](uint32_t raw) { return gpu_machine::from_f16(static_cast<std::uint16_t>(raw)); });
    } else {
      visit([](uint32_t raw) { return bit_cast<float>(raw << 16); });
    }
  }

  static eight halves_of(const float* line, uint32_t length) {
    return joined(*reinterpret_cast<const four_floats*>(line),
                  *reinterpret_cast<const four_floats*>(line + length / 2));
  }

  void add(const float* first, const float* second, const tiling& /*unused*/) {
#pragma unroll 4
    for (uint32_t term = 0; term < block_terms; ++term) {
      const eight down = halves_of(first + term * pitch_of<float>(block_rows) + row, block_rows);
      const eight across = halves_of(second + term * pitch_of<float>(block_columns) + column, block_columns);
      CONVGUARD_UNROLLED
      for (size_t i = 0; i < 8; ++i) {
        CONVGUARD_UNROLLED
        for (size_t j = 0; j < 8; ++j) sums[i][j] = __builtin_fmaf(down[i], across[j], sums[i][j]);
      }
    }
  }

  void store(float* tile) const {
    CONVGUARD_UNROLLED
    for (uint32_t i = 0; i < 8; ++i) {
      float* const line = tile + (row + i % 4 + i / 4 * (block_rows / 2)) * sums_pitch + column;
      const eight& s = sums[i];
      *reinterpret_cast<four_floats*>(line) = {s[0], s[1], s[2], s[3]};
      *reinterpret_cast<four_floats*>(line + block_columns / 2) = {s[4], s[5], s[6], s[7]};
    }
  }
};

/// A warp's part of a matrix, in a layout that only the card knows.
using fragment = std::array<uint32_t, 8>;

/// WMMA takes an address in shared memory as an offset there.
inline uint64_t shared_address(const void* pointer) {
  uint64_t address = 0;
  asm("cvta.to.shared.u64 %0, %1;" : "=l"(address) : "l"(pointer));
  return address;
}

// clang-format off
#define FOUR(kind, x) kind(x[0]), kind(x[1]), kind(x[2]), kind(x[3])
#define EIGHT(kind, x) FOUR(kind, x), kind(x[4]), kind(x[5]), kind(x[6]), kind(x[7])
#define LOAD_EIGHT(what, shape_and_type) \
  asm volatile("wmma.load." what "." shape_and_type " {%0,%1,%2,%3,%4,%5,%6,%7}, [%8], %9;" : EIGHT("=r", f) : "l"(address), "r"(pitch) : "memory")
#define LOAD_FOUR(what, shape_and_type) \
  asm volatile("wmma.load." what "." shape_and_type " {%0,%1,%2,%3}, [%4], %5;" : FOUR("=r", f) : "l"(address), "r"(pitch) : "memory")
#define MULTIPLY_EIGHT(layouts, shape_and_types) \
  asm volatile("wmma.mma.sync.aligned." layouts "." shape_and_types " {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9,%10,%11,%12,%13,%14,%15}, " \
      "{%16,%17,%18,%19,%20,%21,%22,%23}, {%0,%1,%2,%3,%4,%5,%6,%7};" : EIGHT("+f", sums) : EIGHT("r", a), EIGHT("r", b))
#define MULTIPLY_FOUR(layouts, shape_and_types) \
  asm volatile("wmma.mma.sync.aligned." layouts "." shape_and_types " {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9,%10,%11}, " \
      "{%12,%13,%14,%15}, {%0,%1,%2,%3,%4,%5,%6,%7};" : EIGHT("+f", sums) : FOUR("r", a), FOUR("r", b))
#define LOAD(what)                                                                \
  if constexpr (Type == dtype::f16) LOAD_EIGHT(what, "m16n16k16.shared.f16");     \
  if constexpr (Type == dtype::bf16) LOAD_FOUR(what, "m16n16k16.shared.bf16");    \
  if constexpr (Type == dtype::f32) LOAD_FOUR(what, "m16n16k8.shared.tf32")
#define MULTIPLY(layouts)                                                                     \
  if constexpr (Type == dtype::f16) MULTIPLY_EIGHT(layouts, "m16n16k16.f32.f32");             \
  if constexpr (Type == dtype::bf16) MULTIPLY_FOUR(layouts, "m16n16k16.f32.bf16.bf16.f32");   \
  if constexpr (Type == dtype::f32) MULTIPLY_FOUR(layouts, "m16n16k8.f32.tf32.tf32.f32")
// clang-format on

/// On tensor cores: f16 from compute capability 7.0, and bf16 and TF32 from 8.0. A warp has 32 rows of the
/// tile.
template <dtype Type>
struct wmma_product {
  static constexpr uint32_t input_bytes = size_of(Type), side = 16, depth = 32 / input_bytes;
  using stored = std::conditional_t<input_bytes == 4, float, std::uint16_t>;

  const uint32_t row = thread_in_block() / warp_size * 2 * side;
  std::array<std::array<eight, block_columns / side>, 2> all_sums{};

  /// Rounding up must not take a finite number to infinity. The tensor cores cut such a one short instead.
  static float to_tf32(uint32_t raw) {
    uint32_t rounded = 0;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(bit_cast<float>(raw)));
    return bit_cast<float>(rounded << 1 == 0xff000000U ? raw : rounded);
  }

  template <class Visit>
  static void with_conversion(dtype /*unused*/, Visit visit) {
    if constexpr (input_bytes == 4) {
      visit([](uint32_t raw) { return to_tf32(raw); });
    } else {
      visit([](uint32_t raw) { return static_cast<stored>(raw); });
    }
  }

  /// From a tile of `Lines` rows or columns, whose terms lie side by side if it was loaded `AlongTerms`.
  template <uint32_t Lines, bool AlongTerms>
  static fragment load(const float* tile, uint32_t line, uint32_t term) {
    const uint32_t pitch = pitch_of<stored>(AlongTerms ? block_terms : Lines);
    const uint64_t address =
        shared_address(tile) + (AlongTerms ? line * pitch + term : term * pitch + line) * input_bytes;
    fragment f;
    if constexpr (Lines == block_rows && AlongTerms) {
      LOAD("a.sync.aligned.row");
    }
    if constexpr (Lines == block_rows && !AlongTerms) {
      LOAD("a.sync.aligned.col");
    }
    if constexpr (Lines == block_columns && AlongTerms) {
      LOAD("b.sync.aligned.col");
    }
    if constexpr (Lines == block_columns && !AlongTerms) {
      LOAD("b.sync.aligned.row");
    }
    return f;
  }

  template <bool FirstAlongTerms, bool SecondAlongTerms>
  static void multiply(eight& sums, const fragment& a, const fragment& b) {
    if constexpr (FirstAlongTerms && SecondAlongTerms) {
      MULTIPLY("row.col");
    }
    if constexpr (FirstAlongTerms && !SecondAlongTerms) {
      MULTIPLY("row.row");
    }
    if constexpr (!FirstAlongTerms && SecondAlongTerms) {
      MULTIPLY("col.col");
    }
    if constexpr (!FirstAlongTerms && !SecondAlongTerms) {
      MULTIPLY("col.row");
    }
  }

  template <bool FirstAlongTerms, bool SecondAlongTerms>
  void add_as(const float* first, const float* second) {
    CONVGUARD_UNROLLED
    for (uint32_t term = 0; term < block_terms; term += depth) {
      const std::array<fragment, 2> down{load<block_rows, FirstAlongTerms>(first, row, term),
                                         load<block_rows, FirstAlongTerms>(first, row + side, term)};
      CONVGUARD_UNROLLED
      for (uint32_t j = 0; j < block_columns / side; ++j) {
        const fragment across = load<block_columns, SecondAlongTerms>(second, j * side, term);
        CONVGUARD_UNROLLED
        for (size_t i = 0; i < 2; ++i)
          multiply<FirstAlongTerms, SecondAlongTerms>(all_sums[i][j], down[i], across);
      }
    }
  }

  void add(const float* first, const float* second, const tiling& t) {
    if constexpr (input_bytes == 2) {
      if (t.first.along_terms)
        return t.second.along_terms ? add_as<true, true>(first, second) : add_as<true, false>(first, second);
      if (t.second.along_terms) return add_as<false, true>(first, second);
    }
    add_as<false, false>(first, second);
  }

  void store(float* tile) const {
    CONVGUARD_UNROLLED
    for (uint32_t i = 0; i < 2 * block_columns / side; ++i) {
      const eight& sums = all_sums[i % 2][i / 2];
      const uint64_t address =
          shared_address(tile) + ((row + i % 2 * side) * sums_pitch + i / 2 * side) * sizeof(float);
#define STORE(shape)                                                              \
  asm volatile("wmma.store.d.sync.aligned.row." shape                             \
               ".shared.f32 [%0], {%1,%2,%3,%4,%5,%6,%7,%8}, %9;" ::"l"(address), \
               EIGHT("f", sums), "r"(sums_pitch)                                  \
               : "memory")
      if constexpr (input_bytes == 2) STORE("m16n16k16");
      if constexpr (input_bytes == 4) STORE("m16n16k8");
    }
  }
};

}  // namespace convguard::detail::kernels
