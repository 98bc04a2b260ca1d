// What the tiled kernels share: finding a row or a term, and finishing eight columns of a row.

namespace convguard::detail::kernels {

inline uint32_t thread_in_block() { return static_cast<uint32_t>(__nvvm_read_ptx_sreg_tid_x()); }
inline uint32_t block_in_grid() { return static_cast<uint32_t>(__nvvm_read_ptx_sreg_ctaid_x()); }
inline void wait_for_block() { __syncthreads(); }

/// Returns the remainder, and leaves the quotient in `n`.
inline uint32_t take_digit(uint32_t& n, const divisor& by) {
  const uint32_t quotient = (__nvvm_mulhi_ui(n, by.multiplier) + n) >> by.shift,
                 rest = n - quotient * by.value;
  n = quotient;
  return rest;
}

inline void add_steps(offsets& at, const offsets& step, uint32_t times) {
  at.first += times * step.first;
  at.second += times * step.second;
  at.output += times * step.output;
  at.bounds += times * step.bounds;
  at.sample += times * step.sample;
}

/// `from`, moved to the `n`th row or term.
inline offsets moved(offsets from, const number& along, uint32_t n) {
  CONVGUARD_UNROLLED
  for (size_t i = 0; i < 3; ++i) add_steps(from, along.digits[i].step, take_digit(n, along.digits[i].extent));
  add_steps(from, along.digits[3].step, n);
  return from;
}

inline bool is_inside(const tiling& t, uint64_t bounds) { return (bounds & t.guards) == t.guards; }

using eight = std::array<float, thread_columns>;
using four_floats = float __attribute__((ext_vector_type(4)));

inline eight joined(four_floats low, four_floats high) {
  return {low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
}

/// The first `count` of eight elements that are `stride` apart. Where they make a whole, aligned row, it
/// takes 16 bytes at a time.
template <class Format>
struct columns_at {
  static constexpr size_t bytes = Format::bytes, each = 16 / bytes;
  uint64_t address;
  int64_t stride;
  uint32_t count;

  [[nodiscard]] bool is_wide() const { return stride == 1 && count == thread_columns && address % 16 == 0; }

  [[nodiscard]] eight load(const gpu_machine& m) const {
    eight values{};
    if (is_wide()) {
      CONVGUARD_UNROLLED
      for (size_t done = 0; done < thread_columns; done += each) {
        const auto raw = m.load<16>(address, static_cast<int64_t>(done * bytes));
        CONVGUARD_UNROLLED
        for (size_t i = 0; i < each; ++i) values[done + i] = decode<Format>(m, raw, i);
      }
      return values;
    }
    // Where there are fewer than eight, the last is loaded again, which takes no branch.
    uint64_t next = address;
    CONVGUARD_UNROLLED
    for (uint32_t i = 0; i < thread_columns; ++i) {
      values[i] = decode<Format>(m, m.load<bytes>(next, 0), 0);
      next += i + 1 < count ? static_cast<uint64_t>(stride) * bytes : 0;
    }
    return values;
  }

  void store(const gpu_machine& m, const eight& values) const {
    if (is_wide()) {
      CONVGUARD_UNROLLED
      for (size_t done = 0; done < thread_columns; done += each)
        m.store<16>(address, static_cast<int64_t>(done * bytes), encode_row<Format, each>(m, &values[done]));
      return;
    }
    CONVGUARD_UNROLLED
    for (uint32_t i = 0; i < thread_columns; ++i) {
      if (i < count)
        m.store<bytes>(address, i * stride * int64_t{bytes}, encode_row<Format, 1>(m, &values[i]));
    }
  }
};

template <class Format>
columns_at<Format> columns_of(const operand& t, int64_t at, int64_t stride, uint32_t count) {
  return {t.address + static_cast<uint64_t>(at) * Format::bytes, stride, count};
}

/// Up to eight columns of a row of the output, as `finish` wants them. The residuals have the output's
/// strides.
struct output_columns {
  using values = eight;
  gpu_machine m;
  int64_t at, stride;
  uint32_t count, sample, channel;

  /// `row` has the offsets of the row's first column in its group, and the column exists.
  output_columns(const tiling& t, int64_t row, uint32_t its_sample, uint32_t group, uint32_t column)
      : m{},
        at(row + column * t.column.output),
        stride(t.column.output),
        count(clamp<uint32_t>(t.columns - column, 0, thread_columns)),
        sample(its_sample),
        channel(group * t.columns + column) {}

  [[nodiscard]] eight read(const operand& t, int64_t first, int64_t apart) const {
    eight found;
    with_input_format<float>(
        t.type, [&](auto type) { found = columns_of<decltype(type)>(t, first, apart, count).load(m); });
    return found;
  }
  [[nodiscard]] eight read(const operand& t) const { return read(t, at, stride); }
  [[nodiscard]] eight read_broadcast(const operand& t) const {
    return read(t, sample * t.strides[0] + channel * t.strides[1], t.strides[1]);
  }
  void write(const operand& t, const eight& result) const {
    with_input_format<float>(
        t.type, [&](auto type) { columns_of<decltype(type)>(t, at, stride, count).store(m, result); });
  }
};

/// Where eight sums of a part are in the workspace, in which each row has a multiple of eight columns.
inline columns_at<format<dtype::f32>> part_at(const operand& parts, uint32_t part, uint32_t group,
                                              uint32_t row, uint32_t column) {
  const int64_t at = part * parts.strides[1] + group * parts.strides[2] + row * parts.strides[3] + column;
  __builtin_assume((parts.address + static_cast<uint64_t>(at) * 4) % 16 == 0);
  return columns_of<format<dtype::f32>>(parts, at, 1, thread_columns);
}

/// How many terms a part that begins there has in this launch. In the last launch it may have none.
inline uint32_t terms_from(const arguments& a, uint32_t begin) {
  const auto last = static_cast<uint32_t>(a.terms.last);
  return begin < last ? clamp<uint32_t>(last - begin, 0, a.tiles.terms_of_part) : 0;
}

/// A later launch adds to what the earlier ones have left.
inline void store_part(const arguments& a, uint32_t part, uint32_t group, uint32_t row, uint32_t column,
                       eight sums) {
  const auto place = part_at(a.output, part, group, row, column);
  if (a.terms.first != 0) {
    const eight earlier = place.load({});
    CONVGUARD_UNROLLED
    for (size_t i = 0; i < thread_columns; ++i) sums[i] += earlier[i];
  }
  place.store({}, sums);
}

/// One thread's columns, in the kernels that use no shared memory. Neighbours store elements that are.
struct thread_item {
  uint32_t row, column, group;
  bool exists;

  explicit thread_item(const arguments& a) {
    const tiling& t = a.tiles;
    uint32_t item = static_cast<uint32_t>(a.items.first) + block_in_grid() * block_size + thread_in_block();
    exists = item < a.items.last;
    const uint32_t inner = take_digit(item, t.stores_along_rows ? t.row_tiles : t.column_tiles);
    const uint32_t outer = take_digit(item, t.stores_along_rows ? t.column_tiles : t.row_tiles);
    row = t.stores_along_rows ? inner : outer;
    column = (t.stores_along_rows ? outer : inner) * thread_columns;
    group = item;
  }
};

/// Adds the parts of each sum in their order, and applies the epilogue.
inline void sum_of_parts(const arguments& a) {
  const tiling& t = a.tiles;
  const thread_item mine(a);
  if (!mine.exists) return;
  eight sums{};
#pragma unroll 4
  for (uint32_t part = 0; part < t.parts; ++part) {
    const eight more = part_at(a.first, part, mine.group, mine.row, mine.column).load({});
    CONVGUARD_UNROLLED
    for (size_t i = 0; i < thread_columns; ++i) sums[i] += more[i];
  }
  const offsets row = moved(t.start, t.rows, mine.row);
  finish(output_columns(t, row.output + mine.group * t.group.output, row.sample, mine.group, mine.column), a,
         sums);
}

}  // namespace convguard::detail::kernels
