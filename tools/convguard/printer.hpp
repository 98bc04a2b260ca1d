// All that the tool says, for people or as JSON.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <convguard/core/choice.hpp>
#include <convguard/core/notice.hpp>
#include <convguard/core/report.hpp>

#include "candidates.hpp"
#include "jobs.hpp"
#include "operands.hpp"

namespace convguard::cli {

struct result {
  plan_info plan;
  std::optional<comparison> check;
};

// Results go to standard output; progress, warnings and a lone failure go to standard error. With JSON,
// standard output holds one object for each job, or one for what kept the jobs from starting.
class printer {
 public:
  explicit printer(bool json);

  // `verb` is what happens to a job, such as "planned".
  void expect(std::size_t jobs, bool from_file, const char* verb);
  void hear(const notice& news);
  void warn(const std::string& message);
  // In a list, it names the row.
  void warn_of_job(const std::string& message);

  void start(const job& work);
  // They are printed with the job's result or failure.
  void show(std::vector<candidate> ranking) { candidates_ = std::move(ranking); }
  void succeed(const problem& p, const result& done);
  void fail(const report& why);
  void summarise();

 private:
  void say(const std::string& line);
  void remark(const std::string& line);
  void clear_progress();
  [[nodiscard]] std::string candidate_table() const;
  [[nodiscard]] std::string row_heading() const;
  [[nodiscard]] std::string with_job_members(std::string object) const;

  bool json_;
  bool on_terminal_;
  bool progress_shown_ = false;
  bool is_list_ = false;
  const char* verb_ = "";

  std::optional<job> current_;
  std::optional<std::vector<candidate>> candidates_;
  std::vector<std::string> warnings_;
  std::size_t standing_warnings_ = 0;  // those that came before the first job, and concern all
  std::vector<attempt> start_attempts_;

  struct {
    std::size_t expected = 0, started = 0, failed = 0, tensor_core = 0, rewritten = 0, cached = 0;
    std::size_t largest_workspace = 0;
    std::string row_of_largest;
    std::vector<std::string> slow_rows;
  } tally_;
};

}  // namespace convguard::cli
