// The implicit GEMM. A block gathers tiles of both inputs into shared memory, by way of registers so that the
// next tile is on its way while this one is multiplied. A `Product` from products.cu does the multiplying.

namespace convguard::detail::kernels {

/// A row, a column or a term of an input. The sum of two is an element's address, and tells whether it
/// exists.
using entry = uint64_t __attribute__((ext_vector_type(2)));

/// Every ninth place of a table is left free, so that threads which read each eighth entry hit different
/// banks.
constexpr uint32_t slot(uint32_t index) { return index + index / 8; }

/// The terms are tabled for four tiles at a time, one by each thread.
inline constexpr uint32_t tabled_terms = block_size;

struct output_row {
  int64_t at;
  uint32_t sample, exists;
};

/// Once the sums are complete, they take the place of the tiles.
struct alignas(128) block_memory {
  union {
    struct {
      alignas(32) float first[block_terms * (block_rows + 4)];
      alignas(32) float second[block_terms * (block_columns + 4)];
      entry rows[slot(block_rows)], columns[slot(block_columns)];
      entry first_terms[slot(tabled_terms)], second_terms[slot(tabled_terms)];
    };
    float sums[block_rows * sums_pitch];
  };
  alignas(16) output_row output_rows[block_rows];
};

/// One thread's share of a tile of `Lines` rows or columns, in one way of loading it.
template <class Product, uint32_t Lines, bool AlongTerms, bool Wide>
struct tile_share {
  static constexpr uint32_t bytes = Product::input_bytes, unit = Wide ? 16 / bytes : 1;
  static constexpr uint32_t loads = Lines * block_terms / unit / block_size;
  static constexpr uint32_t inner_size = AlongTerms ? block_terms : Lines, threads_across = inner_size / unit;
  /// A tile of 32-bit values always has a line for each term. A thread that loads along the terms takes
  /// neighbouring rows, so that it can store four at once without a conflict of banks.
  static constexpr bool transposes = AlongTerms && sizeof(typename Product::stored) == 4;
  static constexpr uint32_t outer_step = transposes ? 1 : block_size / threads_across;
  using registers = std::array<uint32_t, Lines * block_terms / block_size>;

  const uint32_t inner = thread_in_block() % threads_across * unit;
  const uint32_t outer = thread_in_block() / threads_across * (transposes ? loads : 1);

  void fetch(registers& into, const entry* lines, const entry* terms, uint64_t guards) const {
    const entry own = (AlongTerms ? terms : lines)[slot(inner)];
    const entry* const others = (AlongTerms ? lines : terms) + slot(outer);
    CONVGUARD_UNROLLED
    for (uint32_t i = 0; i < loads; ++i) {
      const entry element = own + others[slot(i * outer_step)];
      const auto raw = gpu_machine{}.load_if_equal<unit * bytes>(element[1] & guards, guards, element[0]);
      CONVGUARD_UNROLLED
      for (size_t word = 0; word < raw.size(); ++word) into[i * raw.size() + word] = raw[word];
    }
  }

  template <class Convert>
  void deposit(const registers& from, float* memory, Convert convert) const {
    using stored = typename Product::stored;
    using four_words = gpu_machine::unit<16>;
    constexpr uint32_t pitch = pitch_of<stored>(transposes ? Lines : inner_size);
    stored* const tile =
        reinterpret_cast<stored*>(memory) + (transposes ? inner * pitch + outer : outer * pitch + inner);
    CONVGUARD_UNROLLED
    for (uint32_t i = 0; i < loads; i += transposes ? 4 : 1) {
      if constexpr (transposes) {
        *reinterpret_cast<four_floats*>(tile + i) = {convert(from[i]), convert(from[i + 1]),
                                                     convert(from[i + 2]), convert(from[i + 3])};
      } else if constexpr (Wide) {
        *reinterpret_cast<four_words*>(tile + i * outer_step * pitch) = {from[4 * i], from[4 * i + 1],
                                                                         from[4 * i + 2], from[4 * i + 3]};
      } else {
        tile[i * outer_step * pitch] = convert(from[i]);
      }
    }
  }
};

/// Calls `visit` with the `tile_share` for that way of loading.
template <class Product, uint32_t Lines, class Visit>
void with_share(loading how, Visit visit) {
  if constexpr (sizeof(typename Product::stored) == 2) {
    if (how.wide)
      return how.along_terms ? visit(tile_share<Product, Lines, true, true>{})
                             : visit(tile_share<Product, Lines, false, true>{});
  }
  how.along_terms ? visit(tile_share<Product, Lines, true, false>{})
                  : visit(tile_share<Product, Lines, false, false>{});
}

template <class Product>
class gemm_block {
 public:
  gemm_block(const arguments& a, block_memory& shared) : a_(a), t_(a.tiles), shared_(shared) {
    // Blocks that run together share their rows, so that the larger input is read from memory once.
    uint32_t item = static_cast<uint32_t>(a.items.first) + block_in_grid();
    first_column_ = take_digit(item, t_.column_tiles) * block_columns;
    first_row_ = take_digit(item, t_.row_tiles) * block_rows;
    group_ = take_digit(item, t_.groups);
    part_ = item;
  }

  void run() {
    const uint32_t begin = static_cast<uint32_t>(a_.terms.first) + part_ * t_.terms_of_part;
    const uint32_t count = terms_from(a_, begin);
    table_rows_and_columns();
    Product product;
    // Each round stores the tile that the one before has fetched, fetches the next, and multiplies the
    // former.
    CONVGUARD_ROLLED
    for (uint32_t next = 0; next < count + block_terms; next += block_terms) {
      if (next > 0) deposit();
      if (next % tabled_terms == 0 && next < count) table_terms(begin + next, count - next);
      wait_for_block();
      if (next < count) fetch(slot(next % tabled_terms));
      if (next > 0) product.add(shared_.first, shared_.second, t_);
      wait_for_block();
    }
    product.store(shared_.sums);
    wait_for_block();
    t_.parts > 1 ? write_part() : write_output();
  }

 private:
  static constexpr uint64_t bytes = Product::input_bytes;
  static constexpr uint32_t threads_in_a_row = block_columns / thread_columns;

  void table_rows_and_columns() {
    const uint32_t i = thread_in_block(), column = first_column_ + i;
    offsets group = t_.start;
    add_steps(group, t_.group, group_);
    const offsets row = moved(group, t_.rows, first_row_ + i);
    const bool has_row = first_row_ + i < t_.rows.count;
    shared_.rows[slot(i)] = entry{a_.first.address + static_cast<uint64_t>(row.first) * bytes,
                                  row.bounds + (has_row ? exists : 0)};
    shared_.output_rows[i] = {row.output, row.sample, has_row ? 1U : 0U};
    if (i < block_columns) {
      const auto at = static_cast<uint64_t>(group.second + column * t_.column.second);
      shared_.columns[slot(i)] = entry{a_.second.address + at * bytes, column < t_.columns ? exists : 0};
    }
  }

  void table_terms(uint32_t first, uint32_t left) {
    const uint32_t i = thread_in_block();
    const offsets term = moved({}, t_.terms, first + i);
    const uint64_t counted = i < left ? exists : 0;
    shared_.first_terms[slot(i)] = entry{static_cast<uint64_t>(term.first) * bytes, term.bounds + counted};
    shared_.second_terms[slot(i)] = entry{static_cast<uint64_t>(term.second) * bytes, counted};
  }

  void fetch(uint32_t first_slot) {
    with_share<Product, block_rows>(t_.first, [&](auto share) {
      share.fetch(first_, shared_.rows, shared_.first_terms + first_slot, t_.guards);
    });
    with_share<Product, block_columns>(t_.second, [&](auto share) {
      share.fetch(second_, shared_.columns, shared_.second_terms + first_slot, both_exist);
    });
  }

  void deposit() {
    Product::with_conversion(a_.first.type, [&](auto convert) {
      with_share<Product, block_rows>(t_.first,
                                      [&](auto share) { share.deposit(first_, shared_.first, convert); });
      with_share<Product, block_columns>(
          t_.second, [&](auto share) { share.deposit(second_, shared_.second, convert); });
    });
  }

  /// Gives each thread eight times eight columns of a row.
  template <class Visit>
  void for_own_sums(bool along_rows, Visit visit) const {
    uint32_t row = along_rows ? thread_in_block() : thread_in_block() / threads_in_a_row;
    uint32_t column = along_rows ? 0 : thread_in_block() % threads_in_a_row * thread_columns;
    CONVGUARD_ROLLED
    for (uint32_t left = threads_in_a_row; left > 0; --left) {
      const output_row place = shared_.output_rows[row];
      if (place.exists == 0 || first_column_ + column >= t_.columns) return;
      const auto* const sums = reinterpret_cast<const four_floats*>(shared_.sums + row * sums_pitch + column);
      visit(place, first_row_ + row, first_column_ + column, joined(sums[0], sums[1]));
      row += along_rows ? 0 : block_size / threads_in_a_row;
      column += along_rows ? thread_columns : 0;
    }
  }

  void write_part() const {
    for_own_sums(false, [&](const output_row& /*unused*/, uint32_t row, uint32_t column, const eight& sums) {
      store_part(a_, part_, group_, row, column, sums);
    });
  }

  void write_output() const {
    for_own_sums(t_.stores_along_rows,
                 [&](const output_row& place, uint32_t /*unused*/, uint32_t column, const eight& sums) {
                   finish(output_columns(t_, place.at, place.sample, group_, column), a_, sums);
                 });
  }

  const arguments& a_;
  const tiling& t_;
  block_memory& shared_;
  uint32_t first_row_, first_column_, group_, part_;
  std::array<uint32_t, block_rows * block_terms / block_size> first_;
  std::array<uint32_t, block_columns * block_terms / block_size> second_;
};

template <class Product>
void implicit_gemm(const arguments& a) {
  __attribute__((shared)) block_memory shared;
  gemm_block<Product>(a, shared).run();
}

}  // namespace convguard::detail::kernels
