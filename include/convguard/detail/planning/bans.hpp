// The engines that have failed. This table is their one owner, and every source of a plan asks it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include <convguard/detail/base/text.hpp>
#include <convguard/detail/problem/size_class.hpp>

namespace convguard::detail {

/// An engine's number names a kernel only together with its input type and its kind of graph.
struct engine_id {
  std::int64_t number = -1;
  dtype type = dtype::f32;
  bool fused = false;

  friend bool operator==(const engine_id& a, const engine_id& b) {
    return a.number == b.number && a.type == b.type && a.fused == b.fused;
  }
};

inline engine_id id_of(std::int64_t engine, const problem& sub_problem) {
  return {engine, input_type(sub_problem), sub_problem.bias.has_value()};
}

enum class ban_reason {
  wrong_results,    ///< The ban never ends.
  failed_launch,    ///< It ends after a while, which doubles with each failure.
  short_of_memory,  ///< The launch failed on a full device. It ends sooner if memory comes back.
};

/// The key of a ban: the convolution's own shapes, with batch and lengths rounded as in a size class. Layout,
/// padding, scales and epilogue are left out, since rewrites lead all of those to the same kernels.
inline std::string layer_key(std::string_view way, std::string_view x, std::string_view w,
                             std::string_view strides, std::string_view dilations) {
  return concat({way, " ", x, " ", w, " ", strides, " ", dilations});
}
CONVGUARD_COLD inline std::string layer_key(const problem& valid) {
  const problem p = size_class(valid);
  return layer_key(to_string(p.direction), to_string(p.x.shape), to_string(p.w.shape),
                   to_string(p.geometry.strides), to_string(p.geometry.dilations));
}

/// The bans that hold for one layer.
struct ban_summary {
  std::size_t count = 0;
  std::size_t temporary = 0;
  bool short_of_memory = false;
  unsigned strikes =
      0;  ///< The most times that one engine has failed to launch, in bans that have ended too.
};

/// Thread-safe. In each call `whole` is the caller's problem, and `part` is what a rewrite gives the engine.
class ban_table {
 public:
  /// Grows with each ban, so a plan need not be checked again until it has changed.
  [[nodiscard]] std::uint64_t generation() const { return generation_.load(std::memory_order_acquire); }

  CONVGUARD_COLD void add(const problem& whole, const problem& part, std::int64_t engine, ban_reason why) {
    if (why == ban_reason::wrong_results) {
      // Another problem may be cut into just this part.
      for (const problem* p : {&whole, &part}) add_wrong(layer_key(*p), id_of(engine, part));
      return;
    }
    constexpr std::size_t most_rows = 256;
    constexpr std::uint32_t first_wait = 256;
    const std::lock_guard lock(mutex_);
    std::vector<ban>& bans = layers_[layer_key(whole)];
    ban added{id_of(engine, part), why, with_typical_scales(part)};
    for (const ban& b : bans)
      added.strikes = std::max(added.strikes, b.engine == added.engine ? b.strikes : 0);
    if (why == ban_reason::failed_launch) added.strikes = std::min(added.strikes + 1, most_strikes);
    added.searches_left = first_wait << (std::max(added.strikes, 1U) - 1);

    const auto is_replaced = [&](const ban& b) {
      return b.is_temporary() &&
             ((b.engine == added.engine && b.part == added.part) || bans.size() >= most_rows);
    };
    if (const auto old = std::find_if(bans.begin(), bans.end(), is_replaced); old != bans.end())
      bans.erase(old);
    bans.push_back(added);
    ++generation_;
  }

  void add_wrong(const std::string& layer, const engine_id& engine) {
    const std::lock_guard lock(mutex_);
    std::vector<ban>& bans = layers_[layer];
    for (const ban& b : bans) {
      if (b.engine == engine && !b.is_temporary()) return;
    }
    bans.push_back({engine, ban_reason::wrong_results, {}, 0, 1});
    ++generation_;
  }

  /// Why the engine is banned, if it is. When `forgiving`, a failed launch counts only for the very part that
  /// it failed on.
  [[nodiscard]] std::optional<ban_reason> find(const problem& whole, const problem& part, std::int64_t engine,
                                               bool forgiving) {
    std::optional<ban_reason> found;
    const engine_id id = id_of(engine, part);
    for (const problem* p : {&whole, &part}) {
      for_each_ban(*p, [&](const ban& b) {
        if (!b.holds() || !(b.engine == id) || found == ban_reason::wrong_results) return;
        if (!b.is_temporary() || (p == &whole && (!forgiving || b.part == with_typical_scales(part))))
          found = b.reason;
      });
    }
    return found;
  }

  /// Whether the engine has ever failed for this layer.
  [[nodiscard]] bool has_failed(const problem& whole, const engine_id& engine) {
    bool found = false;
    for_each_ban(whole, [&](const ban& b) { found = found || b.engine == engine; });
    return found;
  }

  [[nodiscard]] ban_summary summary(const problem& whole) {
    ban_summary all;
    for_each_ban(whole, [&all](const ban& b) {
      all.strikes = std::max(all.strikes, b.strikes);
      if (!b.holds()) return;
      ++all.count;
      if (b.is_temporary()) ++all.temporary;
      all.short_of_memory = all.short_of_memory || b.reason == ban_reason::short_of_memory;
    });
    return all;
  }

  /// Ends the layer's temporary bans.
  void lift(const problem& whole) {
    for_each_ban(whole, [](ban& b) { b.searches_left = b.is_temporary() ? 0 : b.searches_left; });
  }

  /// Ages them. This ends a ban in a program whose sizes never recur, where no plan lives to lift it.
  void count_search(const problem& whole) {
    for_each_ban(whole, [](ban& b) { b.searches_left -= b.is_temporary() && b.holds() ? 1U : 0U; });
  }

  /// Tells which state of a cache file's bans was last added. Only the file's store uses it.
  std::atomic<std::size_t> imported_digest{0};

 private:
  static constexpr unsigned most_strikes = 16;

  struct ban {
    engine_id engine;
    ban_reason reason;
    problem part;  // with typical scales
    unsigned strikes = 0;
    std::uint32_t searches_left = 0;

    [[nodiscard]] bool is_temporary() const { return reason != ban_reason::wrong_results; }
    [[nodiscard]] bool holds() const { return searches_left > 0; }
  };

  template <class Visit>
  void for_each_ban(const problem& p, Visit visit) {
    if (generation() == 0) return;
    const std::lock_guard lock(mutex_);
    if (std::vector<ban>* bans = bans_of(p)) std::for_each(bans->begin(), bans->end(), visit);
  }
  std::vector<ban>* bans_of(const problem& p) {
    const auto found = layers_.find(layer_key(p));
    return found != layers_.end() ? &found->second : nullptr;
  }

  std::atomic<std::uint64_t> generation_{0};
  std::mutex mutex_;
  std::unordered_map<std::string, std::vector<ban>>
      layers_;  // nothing is evicted, or a wrong engine could return
};

}  // namespace convguard::detail
