// What the tests of the tuner and of the cache file share.
#pragma once

#include <catch2/catch_test_macros.hpp>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include <convguard/autotune.hpp>
#include <convguard/cache_file.hpp>
#include <convguard/convguard.hpp>
#include <convguard/detail/base/lines.hpp>
#include <convguard_sim/control.hpp>

namespace cg = convguard;
namespace fs = std::filesystem;

struct scratch_folder {
  scratch_folder() { REQUIRE(mkdtemp(folder.data()) != nullptr); }
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;
  ~scratch_folder() { fs::remove_all(folder); }

  [[nodiscard]] std::string path() const { return folder + "/choices"; }

  std::string folder = fs::temp_directory_path() / "convguard-XXXXXX";
};

inline std::string contents_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

inline void put(const std::string& path, const std::string& text) {
  std::ofstream(path, std::ios::binary) << text;
}

inline bool mentions(const std::vector<std::string>& messages, const std::string& part) {
  return std::any_of(messages.begin(), messages.end(),
                     [&](const std::string& message) { return cg::detail::contains(message, part); });
}

/// A 3 x 3 layer in f32 that keeps the size of its input.
inline cg::problem layer(std::int64_t batch, std::int64_t channels, std::int64_t size,
                         const cg::epilogue& e = {}) {
  const cg::tensor x{cg::dtype::f32, {batch, channels, size, size}};
  return cg::problem::forward(x, {cg::dtype::f32, {channels, channels, 3, 3}}, x, cg::geometry{}.padding(1),
                              e);
}

/// Its best engine needs about 25 MiB on an H100.
inline cg::problem large_layer() { return layer(32, 64, 56); }

/// Options that collect the warnings.
struct observed : scratch_folder {
  observed() {
    options.observer = [this](const cg::notice& n) {
      if (n.kind == cg::notice_kind::warning) warnings.push_back(n.message);
    };
  }

  /// In a context of its own.
  [[nodiscard]] cg::plan_info prepare(const cg::problem& p) const {
    cg::context gpu(options);
    return cg::convolution(gpu, p).plan();
  }

  cg::options options;
  std::vector<std::string> warnings;
};

/// An H100 that moves no data. The budget is so long that no result depends on the host's speed.
struct simulated : observed {
  simulated() { become("h100"); }
  simulated(const simulated&) = delete;
  simulated& operator=(const simulated&) = delete;
  ~simulated() {
    for (const sim::fault& f : card.take_faults()) FAIL_CHECK(f.kind << ": " << f.message);
  }

  void become(const std::string& gpu) {
    sim::machine m;
    m.gpu = gpu;
    m.compute = false;
    card.reset(m);
  }
  void tune() { options.tuning = cg::autotune(std::chrono::minutes(5)); }

  sim::simulator& card = sim::control();
};

/// It serves every layer here with no workspace, and the ladder picks it for none.
inline constexpr std::int64_t plain_engine = 0;
