#include "harness/fleet/job_window.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

/// Long enough for a controller to restart, or for its backup to take over.
constexpr double longest_silence = 300;

bool is_over_submit_limit(const SlurmError& error) { return contains(error.what(), "MaxSubmit"); }

}  // namespace

std::string JobWindow::job_name(const std::string& key) const {
  return fmt::format("gpuvet-{}-{}", journal_.run, key);
}

std::vector<QueuedJob> JobWindow::own_jobs(const Slurm& slurm) const {
  return those(slurm.jobs(fmt::format("--user={}", geteuid()), true),
               [prefix = job_name("")](const QueuedJob& job) { return job.name.starts_with(prefix); });
}

void JobWindow::look() {
  const Slurm slurm{60, interruption_.descriptor()};
  queue_ = own_jobs(slurm);
  // Second, so that what a job's epilog did to its node is seen along with the job's end.
  nodes_ = slurm.nodes();
}

/// Takes over an earlier run's jobs, and any whose submission went through although sbatch never said so.
void JobWindow::adopt() {
  std::map<std::string, std::string> live;
  for (const auto& job : queue_) {
    if (job.state == "PENDING" || job.state == "RUNNING" || job.state == "CONFIGURING")
      live[job.name] = job.id;
  }
  std::erase_if(waiting_, [&](const Ticket* ticket) {
    if (const auto job = live.find(job_name(ticket->key)); job != live.end())
      journal_.jobs[ticket->key] = job->second;
    const auto known = journal_.jobs.find(ticket->key);
    if (known == journal_.jobs.end()) return false;
    flights_.push_back(
        {ticket, {.job = known->second, .was_adopted = true}, deadline_in(limits_.seconds_pending)});
    return true;
  });
}

std::string JobWindow::trouble_with_nodes(const Ticket& ticket) const {
  for (const auto& name : ticket.nodes) {
    const auto node = nodes_.find(name);
    if (node == nodes_.end()) return "Slurm no longer lists " + name;
    if (node->second.is_out_of_service())
      return fmt::format("{} is {}", ticket.nodes.size() == 1 ? "the node" : name,
                         node->second.describe_state());
  }
  return has_passed(limits_.last_moment) ? "the reservation is about to end" : "";
}

/// Why to give up on a job that has not ended.
std::string JobWindow::trouble_with(Flight& flight, const QueuedJob& job) const {
  const bool is_pending = job.state == "PENDING" || job.state == "CONFIGURING";
  if (!is_pending && !std::exchange(flight.has_started, true))
    flight.due = deadline_in(limits_.seconds_running);
  if (auto trouble = trouble_with_nodes(*flight.ticket);
      !trouble.empty() && (is_pending || has_passed(limits_.last_moment)))
    return trouble;
  if (!has_passed(flight.due)) return {};
  return is_pending ? fmt::format("the job was still {} after {:g} s: {}", job.state, limits_.seconds_pending,
                                  job.reason)
                    : fmt::format("the job was still {} long after its time limit", job.state);
}

void JobWindow::note_endings() {
  std::map<std::string, const QueuedJob*> by_id;
  for (const auto& job : queue_) by_id[job.id] = &job;

  std::vector<std::string> scancel{"scancel"};
  std::map<Flight*, std::string> endings;
  for (auto& flight : flights_) {
    if (flight.ended) continue;
    const auto* job = by_id[flight.end.job];
    if (job == nullptr || job->is_over()) {
      auto& trouble = endings[&flight] = trouble_with_nodes(*flight.ticket);
      if (job != nullptr && job->state != "COMPLETED")
        trouble = fmt::format("the job ended as {}{}", job->state, trouble.empty() ? "" : "; " + trouble);
    } else if (const auto trouble = trouble_with(flight, *job); !trouble.empty()) {
      endings[&flight] = trouble;
      if (job->state != "COMPLETING") scancel.push_back(job->id);
    }
  }
  // If this throws, the next look finds the same jobs still to be cancelled.
  if (scancel.size() > 1) Slurm{}.call(scancel);
  for (const auto& [flight, trouble] : endings) {
    flight->ended = Clock::now();
    flight->end.trouble = trouble;
  }
}

void JobWindow::judge_ended(const Judge& judge) {
  flights_.remove_if([&](Flight& flight) {
    if (!flight.ended) return false;
    flight.end.seconds_ago = seconds_since(*flight.ended);
    const Sequel sequel = judge(*flight.ticket, flight.end);
    if (sequel == Sequel::forget || sequel == Sequel::resubmit) journal_.jobs.erase(flight.ticket->key);
    if (sequel == Sequel::resubmit) waiting_.push_back(flight.ticket);
    return sequel != Sequel::ask_again;
  });
}

void JobWindow::submit_more(const Judge& judge) {
  while (!waiting_.empty() && flights_.size() < limits_.jobs && !interruption_.signal()) {
    const Ticket& ticket = *waiting_.front();
    JobEnd end{.trouble = trouble_with_nodes(ticket)};
    try {
      if (end.trouble.empty()) end.job = Slurm{}.submit(ticket.make_script(job_name(ticket.key)));
    } catch (const SlurmError& error) {
      if (error.is_unanswered()) throw;
      if (is_over_submit_limit(error) && !flights_.empty()) {
        limits_.jobs = flights_.size();
        return;
      }
      end = {.trouble = error.what(), .was_refused = true};
    }
    waiting_.pop_front();
    if (end.job.empty()) {
      judge(ticket, end);
    } else {
      journal_.jobs[ticket.key] = end.job;
      flights_.push_back({&ticket, end, deadline_in(limits_.seconds_pending)});
    }
  }
}

void JobWindow::run(const std::vector<Ticket>& tickets, const Judge& judge) {
  flights_.clear();
  waiting_.clear();
  for (const auto& ticket : tickets) waiting_.push_back(&ticket);
  const auto began = Clock::now();
  for (auto answered = began; !interruption_.signal();
       interruption_.sleep_until(deadline_in(polling_pause(began)))) {
    const auto jobs_before = journal_.jobs;
    try {
      look();
      adopt();
      note_endings();
      judge_ended(judge);
      submit_more(judge);
      answered = Clock::now();
    } catch (const SlurmError&) {
      if (!interruption_.signal() &&
          seconds_since(answered) > std::min(longest_silence, limits_.seconds_pending))
        throw;
    }
    if (journal_.jobs != jobs_before) journal_.save();
    const auto running = static_cast<std::size_t>(std::ranges::count(flights_, true, &Flight::has_started));
    show_(running, flights_.size() - running);
    if (waiting_.empty() && flights_.empty()) return;
  }
}

void JobWindow::cancel_own_jobs() {
  const Slurm slurm{15};
  std::vector<std::string> scancel{"scancel"};
  for (const auto& job : own_jobs(slurm)) {
    if (!job.is_over() && job.state != "COMPLETING") scancel.push_back(job.id);
  }
  if (scancel.size() > 1) slurm.call(scancel);
}

}  // namespace gpuvet
