#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/generators/catch_generators.hpp>

#include <array>
#include <csignal>
#include <thread>

#include <convguard/detail/tuning/cache_log.hpp>

#include "support.hpp"

namespace {

using cg::detail::cache_log;
using cg::detail::cache_log_limits;
using cg::detail::os::shared_file;

std::string key_of(int writer, int number) {
  return cg::detail::concat({"writer ", writer, " key ", number});
}
cg::detail::cache_entry entry_of(int number, bool tuned = true) {
  return {tuned, std::string(200, '.') + std::to_string(number)};
}

bool holds(cache_log& book, int writer, int number) {
  const cg::detail::cache_entry* entry = book.find(key_of(writer, number), false);
  return entry != nullptr && entry->choice == entry_of(number).choice;
}

/// A busy host must not make a writer give up.
cache_log_limits patient(std::size_t bytes = cache_log_limits{}.bytes) {
  return {bytes, 1024, std::chrono::minutes(1)};
}

template <class Work>
pid_t in_child(Work work) {
  const pid_t child = fork();
  if (child == 0) _exit(work() ? 0 : 1);
  REQUIRE(child > 0);
  return child;
}

bool succeeds(pid_t child) {
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

TEST_CASE_METHOD(scratch_folder, "eight processes write at once and lose nothing") {
  constexpr int writers = 8;
  constexpr int entries = 50;
  // Each also rewrites one key so often that the smaller file has to be tidied all the time.
  const std::size_t bytes = GENERATE(cache_log_limits{}.bytes, std::size_t{140'000});
  cache_log inherited(path(), patient(bytes));
  std::array<pid_t, writers> children{};
  for (int w = 0; w < writers; ++w) {
    children[static_cast<std::size_t>(w)] = in_child([&] {
      for (int n = 0; n < entries; ++n) {
        inherited.add(key_of(w, n), entry_of(n));
        for (int again = 0; again < 4; ++again) inherited.add(key_of(w, -1), entry_of(4 * n + again));
      }
      return !mentions(inherited.take_complaints(), "cannot be written");
    });
  }
  for (const pid_t child : children) CHECK(succeeds(child));
  int found = 0;
  for (int n = 0; n < writers * entries; ++n) found += holds(inherited, n % writers, n / writers) ? 1 : 0;
  CHECK(found == writers * entries);
  CHECK(inherited.take_complaints().empty());
  CHECK(fs::file_size(path()) <= bytes);
}

TEST_CASE_METHOD(scratch_folder, "a writer that is killed loses nothing that it had written") {
  for (int round = 0; round < 20; ++round) {
    std::array<int, 2> news{};
    REQUIRE(pipe(news.data()) == 0);
    const pid_t child = in_child([&] {
      cache_log book(path(), patient());
      for (int n = 0; n < 200; ++n) {
        book.add(key_of(round, n), entry_of(n));
        if (write(news[1], "+", 1) != 1) return false;
      }
      return true;
    });
    close(news[1]);
    int written = 0;
    for (char sign = 0; read(news[0], &sign, 1) == 1;) {
      if (written++ == round) kill(child, SIGKILL);
    }
    close(news[0]);
    succeeds(child);

    cache_log book(path(), patient());
    book.add(key_of(round, -1), entry_of(-1));
    int found = 0;
    for (int n = -1; n < written; ++n) found += holds(book, round, n) ? 1 : 0;
    CHECK(found == written + 1);
    CHECK(book.take_complaints().empty());
  }
}

TEST_CASE_METHOD(scratch_folder, "a line that was cut off at any byte is dropped by the next writer") {
  const std::string sound = "convguard cache 1\n" + cg::detail::cache_line(key_of(0, 0), entry_of(0));
  const std::string torn = cg::detail::cache_line("torn", {true, "choice"});
  for (std::size_t cut = 0; cut + 1 < torn.size(); ++cut) {
    put(path(), sound + torn.substr(0, cut));
    cache_log book(path());
    CHECK(book.find("torn", false) == nullptr);
    book.add(key_of(0, 1), entry_of(1));
    CHECK(contents_of(path()) == sound + cg::detail::cache_line(key_of(0, 1), entry_of(1)));
    CHECK(book.take_complaints().empty());
  }
}

TEST_CASE_METHOD(scratch_folder, "tidying that is cut off at any byte costs at most one entry") {
  constexpr int entries = 5;
  std::string before = "convguard cache 1\n";
  for (int n = 0; n < entries; ++n) {
    before += (n % 2 == 0 ? "junk\n" : cg::detail::cache_line(key_of(0, n), {true, "superseded"})) +
              cg::detail::cache_line(key_of(0, n), entry_of(n));
  }
  put(path(), before);
  cache_log(path()).add("new", {});
  const std::string after = contents_of(path());
  REQUIRE_FALSE(cg::detail::contains(after, "junk"));
  for (std::size_t cut = 0; cut <= after.find("new"); ++cut) {
    cg::detail::cache_index left;
    left.absorb(after.substr(0, cut) + before.substr(cut));
    int found = 0;
    for (int n = 0; n < entries; ++n) found += left.lacks(key_of(0, n), entry_of(n)) ? 0 : 1;
    CHECK(found >= entries - 1);
  }
}

TEST_CASE_METHOD(scratch_folder, "each lookup picks up what others did") {
  cache_log reader(path());
  CHECK_FALSE(holds(reader, 0, 0));
  CHECK_FALSE(fs::exists(path()));
  cache_log(path()).add(key_of(0, 0), entry_of(0, false));
  CHECK(holds(reader, 0, 0));
  CHECK(reader.find(key_of(0, 0), true) == nullptr);
  cache_log(path()).add(key_of(0, 0), entry_of(0, true));
  CHECK(reader.find(key_of(0, 0), true) != nullptr);

  fs::remove(path());
  CHECK_FALSE(holds(reader, 0, 0));
  for (int n = 1; n < 5; ++n) cache_log(path()).add(key_of(0, n), entry_of(n));
  CHECK(holds(reader, 0, 1));
  CHECK(reader.take_complaints().empty());
}

TEST_CASE_METHOD(scratch_folder, "growth is bounded, and untuned entries go first") {
  constexpr std::size_t bytes = 10'000;
  cache_log book(path(), patient(bytes));
  std::size_t largest = 0;
  const auto flood = [&](int writer, int count, bool tuned) {
    for (int n = 0; n < count; ++n) {
      book.add(key_of(writer, n), entry_of(n, tuned));
      largest = std::max(largest, fs::file_size(path()));
    }
  };
  flood(0, 10, true);
  flood(1, 200, false);
  CHECK((holds(book, 0, 0) && !holds(book, 1, 0) && holds(book, 1, 199)));
  flood(2, 200, true);
  CHECK((!holds(book, 0, 0) && holds(book, 2, 199)));
  CHECK(largest <= bytes);
  CHECK(book.take_complaints().empty());
}

TEST_CASE_METHOD(scratch_folder, "a lock that is never released delays an entry, and no more") {
  cache_log book(path(), {10'000, 1024, std::chrono::milliseconds(5)});
  {
    shared_file stuck(path(), shared_file::purpose::update);
    REQUIRE(stuck.try_lock() == cg::detail::os::lock_state::held);
    book.add(key_of(0, 0), entry_of(0));
    CHECK(mentions(book.take_complaints(), "keeps it locked"));
    CHECK(holds(book, 0, 0));
  }
  book.add(key_of(0, 1), entry_of(1));
  cache_log other(path());
  CHECK((holds(other, 0, 0) && holds(other, 0, 1)));
}

TEST_CASE_METHOD(scratch_folder, "a child that is forked during a write does not keep the lock") {
  pid_t child = 0;
  {
    shared_file writing(path(), shared_file::purpose::update);
    REQUIRE(writing.try_lock() == cg::detail::os::lock_state::held);
    child = in_child([] { return sleep(60) == 0; });
  }
  CHECK(shared_file(path(), shared_file::purpose::update).try_lock() == cg::detail::os::lock_state::held);
  kill(child, SIGKILL);
  succeeds(child);
}

TEST_CASE_METHOD(scratch_folder, "a file that cannot grow stays sound, and catches up when it can") {
  cache_log(path()).add(key_of(0, 0), entry_of(0));
  const std::string before = contents_of(path());
  CHECK(succeeds(in_child([&] {
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit tight{before.size() + 10, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &tight);
    cache_log book(path());
    book.add(key_of(0, 1), entry_of(1));
    const bool sound = mentions(book.take_complaints(), "cannot be written") && contents_of(path()) == before;
    setrlimit(RLIMIT_FSIZE, &usual);
    book.add(key_of(0, 2), entry_of(2));
    return sound;
  })));
  cache_log book(path());
  CHECK((holds(book, 0, 0) && holds(book, 0, 1) && holds(book, 0, 2)));
}

TEST_CASE_METHOD(scratch_folder, "a read-only file is read, and a read-only folder is a complaint") {
  cache_log(path()).add(key_of(0, 0), entry_of(0));
  fs::permissions(path(), fs::perms(0444));
  fs::permissions(folder, fs::perms(0555));
  CHECK(succeeds(in_child([&] {
    constexpr uid_t nobody = 65534;
    if (geteuid() == 0 && setuid(nobody) != 0) return false;
    cache_log book(path());
    cache_log absent(folder + "/absent");
    const bool read = holds(book, 0, 0) && book.take_complaints().empty();
    book.add(key_of(0, 1), entry_of(1));
    absent.add(key_of(0, 1), entry_of(1));
    return read && mentions(book.take_complaints(), std::strerror(EACCES)) &&
           mentions(absent.take_complaints(), std::strerror(EACCES));
  })));
  fs::permissions(folder, fs::perms(0700));
}

TEST_CASE_METHOD(scratch_folder, "links and permissions survive writing and tidying") {
  const std::string target = folder + "/target";
  put(target, "convguard cache 1\njunk\n");
  fs::permissions(target, fs::perms(0660));
  fs::create_symlink(target, path());
  cache_log(path()).add(key_of(0, 0), entry_of(0));
  CHECK(contents_of(target) == "convguard cache 1\n" + cg::detail::cache_line(key_of(0, 0), entry_of(0)));
  CHECK(fs::is_symlink(path()));
  CHECK(fs::status(target).permissions() == fs::perms(0660));
}
