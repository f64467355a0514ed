#include "harness/accept/test_jobs.hpp"

#include "harness/base/text.hpp"
#include "harness/record/record_files.hpp"
#include "harness/report/files.hpp"

namespace gpuvet {

TestJobs::TestJobs(const AcceptancePlan& plan, Journal& journal, Interruption& interruption,
                   const AcceptanceNews& news)
    : plan_{plan},
      journal_{journal},
      news_{news},
      earlier_reports_{plan.options.out, plan.earlier},
      window_{plan.options.limits, journal, interruption,
              [this](std::size_t running, std::size_t pending) {
                news_.progress(fmt::format("[{}/{}] {}: {} running, {} pending", done_, total_, phase_,
                                           running, pending));
              },
              news.tell} {}

std::string TestJobs::prepare(const std::string& key, const std::vector<SlurmNode>& nodes,
                              const fs::path& folder, bool waits_long) {
  const bool is_pair = nodes.size() > 1;
  earlier_reports_.clear_folder(key, is_pair, folder);
  if (!is_pair) {
    // A node that is tested again needs its pairs again.
    std::erase_if(journal_.jobs, [&](const auto& entry) { return has(split(entry.first, '+'), key); });
    journal_.released.erase(key);
    auto& test = journal_.tests[key];
    test = {std::time(nullptr), plan_.terms_for(key).rules, plan_.reservation_start, test.learned_job,
            waits_long};
    if (plan_.options.tries_pairs) journal_.records.at(key).owes_pair = true;
  }
  // The health check may know of faults that the drain reason does not name.
  std::vector<std::string> more_options;
  if (!is_pair && (plan_.options.resumes || plan_.options.releases_passed))
    more_options.push_back(std::string{"--state="} + usual_state_folder);
  auto script = plan_.script_for(nodes, folder, more_options);
  script.set_directive("job-name", journal_.job_name(key));
  // Behind every user's job, it would never start on a cluster that is full.
  if (waits_long) script.set_directive("nice", "");
  replace_file(folder / "job.sbatch", script.text());
  return script.text();
}

JobRequest TestJobs::request_for(const std::string& key, const std::vector<SlurmNode>& nodes,
                                 const fs::path& folder) {
  return {key, mapped(nodes, &SlurmNode::name), [=, this] { return prepare(key, nodes, folder, false); }};
}

void TestJobs::run(const std::string& phase, const std::vector<JobRequest>& requests,
                   const JobWindow::Judge& judge) {
  if (requests.empty()) return;
  phase_ = phase;
  total_ = requests.size();
  done_ = 0;
  window_.run(requests, judge);
}

void TestJobs::tell(const std::string& line) { news_.tell(fmt::format("[{}/{}] {}", ++done_, total_, line)); }

void TestJobs::leave_jobs_in_queue(const Slurm& slurm) {
  for (const auto& job : plan_.to_cancel) slurm.call({"scancel", job});
  for (const auto& node : plan_.to_queue) {
    const auto script = prepare(node.name, {node}, folder_of_node(plan_.options.out, node.name), true);
    journal_.save();
    journal_.jobs[node.name] = slurm.submit(script);
    journal_.save();
    news_.tell(fmt::format("{} is busy and long overdue, so job {} waits for it", node.name,
                           journal_.jobs.at(node.name)));
  }
}

}  // namespace gpuvet
