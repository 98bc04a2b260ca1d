// Keeps a table in step with a cache file that other processes extend too.
//
// Writers lock the file and append lines, each with a checksum; readers take no lock. Even tidying happens in
// place. A file that is renamed over another would lose its owner, its links and its lock, would need room
// on a full disk, and would be missed for a while by the other clients of an NFS server.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <convguard/detail/os/shared_file.hpp>
#include <convguard/detail/tuning/cache_index.hpp>

namespace convguard::detail {

struct cache_log_limits {
  std::size_t bytes = std::size_t{8} << 20;  ///< A file of twice as many cannot be our work.
  std::size_t unsaved_entries = 1024;
  std::chrono::milliseconds lock_wait{2000};
};

/// For one thread at a time. It holds nothing open between calls, so a fork inherits nothing. Trouble with
/// the file is never thrown: it becomes a complaint.
class cache_log {
 public:
  explicit cache_log(std::string path, const cache_log_limits& limits = {})
      : path_(std::move(path)), limits_(limits) {}

  /// It first reads what others have added, which may be a ban. The entry stands until the next call.
  const cache_entry* find(const std::string& key, bool tuned_only) {
    try {
      catch_up(os::shared_file(path_, os::shared_file::purpose::read));
    } catch (const os::file_failure& failure) {
      complain(failure.reason, "is not used");
    }
    const cache_entry* entry = find_in_table(key);
    return entry != nullptr && (entry->tuned || !tuned_only) ? entry : nullptr;
  }

  /// These never go to the file.
  [[nodiscard]] const cache_entry* find_in_table(const std::string& key) const {
    const cache_entry* ours = unsaved_.find(key);
    return ours != nullptr && saved_.lacks(key, *ours) ? ours : saved_.find(key);
  }
  [[nodiscard]] const cache_index& saved() const { return saved_; }
  [[nodiscard]] const cache_index& unsaved() const { return unsaved_; }
  [[nodiscard]] const cache_entry* find_nearby(const std::string& key) const {
    return saved_.find_nearby(key);
  }

  /// What cannot be written now is kept, and goes out with the next entry.
  CONVGUARD_COLD void add(std::string key, cache_entry entry) {
    if (unsaved_.size() >= limits_.unsaved_entries) unsaved_ = {};
    unsaved_.add(std::move(key), std::move(entry));
    try {
      save();
      unsaved_ = {};
    } catch (const os::file_failure& failure) {
      complain(failure.reason, "cannot be written");
    }
  }

  /// Each reason is given once in a log's life.
  void complain(const std::string& reason, std::string_view consequence) {
    if (std::find(reasons_.begin(), reasons_.end(), reason) != reasons_.end()) return;
    reasons_.push_back(reason);
    add_line(complaints_, {"the cache file ", printable(path_), " ", consequence, ": ", reason});
  }

  std::vector<std::string> take_complaints() { return std::exchange(complaints_, {}); }

 private:
  CONVGUARD_COLD void save() {
    os::shared_file file(path_, os::shared_file::purpose::update);
    // The ranks of a job all bring the same entry, and most need not queue for the lock to learn that.
    catch_up(file);
    if (news().empty()) return;
    lock(file);
    std::size_t size = catch_up(file);
    const std::string lines = news();
    if (lines.empty()) return;
    const bool torn = read_to_ != size;
    const std::size_t needed = lines.size() + cache_heading.size() + 1;
    const bool full = size + needed > limits_.bytes;
    if (full && (!file.locked() || needed > limits_.bytes / 4))
      throw os::file_failure{"it is full, and no room can be made"};
    if (file.locked() && (full || torn || saved_.damaged_lines() > 0))
      size = tidy(file, full ? limits_.bytes / 4 * 3 : limits_.bytes - needed);
    file.append(
        concat({size == 0 ? cache_heading : "", size == 0 || (torn && !file.locked()) ? "\n" : "", lines}));
    catch_up(file);
  }

  [[nodiscard]] CONVGUARD_COLD std::string news() const {
    std::string lines;
    for (const auto* row : unsaved_.in_order()) {
      if (saved_.lacks(row->first, row->second)) lines += cache_line(row->first, row->second);
    }
    return lines;
  }

  /// Returns without the lock if the file system has none. A holder that is stopped, as in a debugger, is
  /// waited for once and not for every problem.
  void lock(os::shared_file& file) {
    using clock = std::chrono::steady_clock;
    const clock::time_point start = clock::now();
    std::chrono::microseconds pause{50};
    while (file.try_lock() == os::lock_state::busy) {
      out_of_patience_ = out_of_patience_ || clock::now() - start >= limits_.lock_wait;
      if (out_of_patience_) throw os::file_failure{"another process keeps it locked"};
      std::this_thread::sleep_for(pause);
      if (pause < std::chrono::milliseconds(2)) pause *= 2;
    }
    out_of_patience_ = false;
  }

  /// Reads what was appended since last time, or everything if the file was changed in another way. Returns
  /// its size, and throws unless it is ours.
  CONVGUARD_COLD std::size_t catch_up(const os::shared_file& file) {
    constexpr std::size_t glance = 256;
    const std::size_t size = file.size();
    const cache_author author = author_of(file.read(0, glance));
    if (author == cache_author::foreign) throw os::file_failure{"it is not a convguard cache"};
    if (author == cache_author::newer) throw os::file_failure{"a newer convguard wrote it"};
    if (size > 2 * limits_.bytes)
      throw os::file_failure{concat({"it is larger than ", format_bytes(2 * limits_.bytes)})};

    if (size < read_to_ || file.read(read_to_ - last_read_.size(), last_read_.size()) != last_read_) forget();
    const std::string text = file.read(read_to_, size - read_to_);
    if (const std::size_t complete = saved_.absorb(text); complete > 0) {
      const std::size_t kept = std::min(complete, glance);
      last_read_ = text.substr(complete - kept, kept);
      read_to_ += complete;
    }
    if (saved_.damaged_lines() > 0) complain("some of its lines are damaged", "is used in part");
    return size;
  }

  /// Drops lines that are damaged, superseded or in the way, and returns the new size. Lines only ever move
  /// towards the start, so a kill in the middle costs at most the one that was being moved.
  CONVGUARD_COLD std::size_t tidy(os::shared_file& file, std::size_t bytes) {
    const std::string before = file.read(0, std::min(file.size(), 2 * limits_.bytes));
    cache_index all;
    all.absorb(before);
    const std::string after = all.to_text(bytes);
    const auto same = static_cast<std::size_t>(
        std::mismatch(after.begin(), after.end(), before.begin(), before.end()).first - after.begin());
    forget();
    file.replace_from(same, std::string_view(after).substr(same));
    return after.size();
  }

  void forget() {
    saved_ = {};
    read_to_ = 0;
    last_read_.clear();
  }

  std::string path_;
  cache_log_limits limits_;
  cache_index saved_;
  cache_index unsaved_;
  std::size_t read_to_ = 0;
  std::string last_read_;  // the bytes before `read_to_`: if they are still there, so is all before them
  bool out_of_patience_ = false;
  std::vector<std::string> reasons_;
  std::vector<std::string> complaints_;
};

}  // namespace convguard::detail
