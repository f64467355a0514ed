// What a file under suites/ is written against. docs/development.md has an example.
#pragma once
#include <fmt/format.h>
#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>
#include <string>
#include <vector>
#include "harness/base/process/parent_link.hpp"
#include "harness/judge/judgement.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/container.hpp"
#include "harness/model/finding.hpp"
#include "harness/model/gpu.hpp"
#include "harness/model/job.hpp"
#include "harness/model/last_look.hpp"
#include "harness/model/node_view.hpp"
#include "harness/model/profile.hpp"
#include "harness/model/report.hpp"
#include "harness/model/snapshot.hpp"
#include "harness/model/unit_answers.hpp"
#include "harness/model/work_error.hpp"
#include "harness/platform/nvidia/contexts.hpp"
#include "harness/platform/nvidia/device.hpp"
#include "harness/run/registry.hpp"
#include "harness/run/scopes.hpp"
#include "harness/run/work_order.hpp"

namespace gpuvet {

/// A judge's verdict that is already in the report.
struct RecordedVerdict {
  Status status;
  std::string reason;

  friend void PrintTo(const RecordedVerdict& verdict, std::ostream* out) {
    *out << format_as(verdict.status) << ": " << verdict.reason;
  }
};

/// For EXPECT_THAT(record(…), HasNoError()). An inconclusive verdict is no error, but it keeps the run from
/// passing.
struct HasNoError {
  using is_gtest_matcher = void;
  static bool MatchAndExplain(const RecordedVerdict& verdict, std::ostream* /*out*/) {
    return verdict.status != Status::fail;
  }
  static void DescribeTo(std::ostream* out) { *out << "has no error"; }
  static void DescribeNegationTo(std::ostream* out) { *out << "has an error"; }
};

/// A GoogleTest fixture. EXPECT and ASSERT fail a check and GTEST_SKIP skips it, as usual.
class Check : public testing::Test {
 public:
  void assign(const WorkOrder& order, const Assignment& assignment, const ParentLink& parent,
              Contexts& contexts, Judgement& verdict);

 protected:
  [[nodiscard]] const RunSettings& settings() const { return order_->settings; }
  [[nodiscard]] const Requirements& required() const { return settings().rules.requirements; }
  [[nodiscard]] const std::string& name() const { return assignment_->name; }
  [[nodiscard]] const NodeView& node() const { return order_->node; }
  [[nodiscard]] const Snapshot& seen() const { return node().seen; }
  [[nodiscard]] const Snapshot& host() const { return node().host; }
  [[nodiscard]] const std::vector<Gpu>& owned() const { return node().owned; }
  [[nodiscard]] Mode mode() const { return node().mode; }
  [[nodiscard]] double timeout() const { return order_->timeout; }

  // These throw unless the check has asked for them, in CheckSpec::uses.
  [[nodiscard]] const Container& container() const { return order_->inputs.container.value(); }
  [[nodiscard]] const Launch& launch() const { return order_->inputs.launch.value(); }
  [[nodiscard]] const std::vector<CheckResult>& earlier_results() const {
    return order_->inputs.earlier_results.value();
  }
  [[nodiscard]] const LastLook& last_look() const { return order_->inputs.last_look.value(); }

  [[nodiscard]] bool spans_nodes() const { return !settings().rendezvous.folder.empty(); }
  /// False for the one instance that a check has on a node without its kind of part.
  [[nodiscard]] bool has_part() const { return !assignment_->parts.empty(); }
  [[nodiscard]] const Part& part() const { return assignment_->parts.at(0); }
  [[nodiscard]] const Gpu& gpu() const { return assignment_->gpus.at(0); }
  [[nodiscard]] const Gpu& peer() const { return assignment_->gpus.at(1); }
  /// Those of this check: all owned GPUs, unless it was given a part of them.
  [[nodiscard]] const std::vector<Gpu>& gpus() const {
    return assignment_->gpus.empty() ? owned() : assignment_->gpus;
  }
  [[nodiscard]] std::string variant() const;
  /// All checks of this worker.
  [[nodiscard]] const std::vector<Assignment>& assignments() const { return order_->assignments; }
  /// Whether this worker is to run that check too.
  [[nodiscard]] bool is_ordered(const std::string& other) const {
    return has(order_->assignments, other, &Assignment::name);
  }
  /// Follows from --seed, and differs for every check, part and mode.
  [[nodiscard]] std::uint64_t seed() const;
  /// The same on all parts, for work whose results are compared.
  [[nodiscard]] std::uint64_t shared_seed() const;
  [[nodiscard]] Profile profile() const { return profile_of(gpu().name, settings().profiles); }
  /// The context on gpu() or peer(), which the worker's later checks share.
  const Device& open(const Gpu& one);
  /// A job over gpus(), in this mode.
  [[nodiscard]] JobSpec job(Sums sums, SignalWait signal_wait = SignalWait::no) const;

  /// Says what comes next, and where. A hang, a crash or a CUDA error is put down to it.
  void working_on(Activity activity);

  /// Puts a judge's status, findings and measurements into the report.
  RecordedVerdict record(const Judgement& judgement);
  /// Sends answers to the supervisor, which judges them beside those of the other GPUs.
  void submit(const UnitAnswers& answers) { parent_->send({{"answers", answers}, {"of", name()}}); }
  /// What a check that passes has seen.
  void note(const std::string& observation) { verdict_->note(observation); }
  void measure(Measurement measurement) { verdict_->measure(std::move(measurement)); }
  void cannot_tell(const std::string& reason) { verdict_->cannot_tell(reason); }
  /// For work that did not finish, so that there is nothing to judge.
  void record_problem(const WorkError& error);
  void record_problem(const Problem& problem) {
    EXPECT_THAT(record(Judgement{}.add_problem(problem)), HasNoError());
  }

 private:
  /// A fixture's SetUp(). The check's body runs only if this has neither skipped nor failed.
  virtual void require_what_it_needs() {}
  virtual void run() = 0;
  void TestBody() final;

  const WorkOrder* order_ = nullptr;
  const Assignment* assignment_ = nullptr;
  const ParentLink* parent_ = nullptr;
  Contexts* contexts_ = nullptr;
  Judgement* verdict_ = nullptr;
  Activity activity_;
};

}  // namespace gpuvet

/// Defines and registers the check SUITE.NAME on a fixture derived from Check. The other arguments are
/// designated initialisers of CheckSpec.
#define GPUVET_CHECK_F(fixture, suite, name, ...)                                               \
  class suite##_##name final : public fixture { /* NOLINT(bugprone-macro-parentheses) */        \
    void run() override;                                                                        \
  };                                                                                            \
  [[maybe_unused]] const bool suite##_##name##_is_registered = ::gpuvet::register_check(        \
      {#suite "." #name, ::gpuvet::CheckSpec{__VA_ARGS__}, [] { return new suite##_##name; }}); \
  void suite##_##name::run()

#define GPUVET_CHECK(suite, name, ...) GPUVET_CHECK_F(::gpuvet::Check, suite, name, __VA_ARGS__)
