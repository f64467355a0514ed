// What a file under suites/ is written against.
#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "harness/base/process/parent_link.hpp"
#include "harness/judge/judgement.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/job.hpp"
#include "harness/platform/nvidia/contexts.hpp"
#include "harness/run/registry.hpp"
#include "harness/run/work_order.hpp"

namespace gpuvet {

/// A GoogleTest fixture. EXPECT and ASSERT fail a check and GTEST_SKIP skips it, as usual; fail() adds a
/// finding.
class Check : public testing::Test {
 public:
  void assign(const WorkOrder& order, const Assignment& assignment, const ParentLink& parent,
              Contexts& contexts, CheckResult& result);

 protected:
  [[nodiscard]] const Situation& situation() const { return order_->situation; }
  [[nodiscard]] const Snapshot& seen() const { return situation().seen; }
  [[nodiscard]] const Snapshot& host() const { return situation().host; }
  [[nodiscard]] const std::vector<Gpu>& owned() const { return situation().owned; }
  [[nodiscard]] Mode mode() const { return situation().mode; }
  [[nodiscard]] double timeout() const { return order_->timeout; }

  [[nodiscard]] const Gpu& gpu() const { return assignment_->gpus.at(0); }
  [[nodiscard]] const Gpu& peer() const { return assignment_->gpus.at(1); }
  /// Those of this check: all owned GPUs, unless it was given a part of them.
  [[nodiscard]] const std::vector<Gpu>& gpus() const {
    return assignment_->gpus.empty() ? owned() : assignment_->gpus;
  }
  [[nodiscard]] std::string variant() const;
  /// Whether this worker is to run that check too.
  [[nodiscard]] bool is_ordered(const std::string& name) const {
    return has(order_->assignments, name, &Assignment::name);
  }
  /// Follows from --seed, and differs for every check, part and mode.
  [[nodiscard]] std::uint64_t seed() const;
  [[nodiscard]] Profile profile() const { return profile_of(gpu().name, situation().profiles); }
  /// The context on gpu() or peer(), which the worker's later checks share.
  const Device& open(const Gpu& one);
  /// A job over gpus(), in this mode.
  [[nodiscard]] JobSpec job(Sums sums, Linger linger = Linger::no) const;

  /// Says what comes next, and where. A hang, a crash or a CUDA error is put down to it.
  void working_on(Activity activity);

  /// What a check that passes has seen.
  void note(const std::string& observation);
  void measure(Measurement measurement);
  void warn(Finding found);
  void fail(const Finding& found) { report(Setback::failure(found)); }
  void cannot_tell(const std::string& reason) { report(Setback::doubt(reason)); }
  void report(const Setback& setback);
  /// Takes over a judge's status, findings and measurements.
  void adopt(const Judgement& judgement);
  [[nodiscard]] bool has_setback() const { return is_setback(result_->status); }

 private:
  virtual void run() = 0;
  void TestBody() final;

  const WorkOrder* order_ = nullptr;
  const Assignment* assignment_ = nullptr;
  const ParentLink* parent_ = nullptr;
  Contexts* contexts_ = nullptr;
  CheckResult* result_ = nullptr;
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
