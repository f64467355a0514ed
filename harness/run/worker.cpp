#include "harness/run/worker.hpp"

#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/check_name.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

/// GoogleTest never forgets a test, so those of a worker's later orders end in this and the order's number.
constexpr char order_mark = '#';

/// GoogleTest puts what a check streams into EXPECT after the failed expression. A drain reason is cut short,
/// and the check's own words say more.
std::string with_own_words_first(const std::string& message) {
  static const Pattern failure{
      R"((?s)^(?:Failed|(Value of: .*?\n(?:Expected: [^\n]*\n  Actual: [^\n]*|  Actual: [^\n]*\nExpected: [^\n]*)|Expected: \([^\n]*, actual: [^\n]*|Expected equality of these values:(?:\n  [^\n]*)+))\n(\S.*)$)"};
  std::string expression;
  std::string own_words;
  if (!failure.in(message, &expression, &own_words)) return message;
  return expression.empty() ? own_words : own_words + "\n(" + expression + ")";
}

/// Streams results as they happen, since GoogleTest's own report is lost in a crash.
class ResultStream : public testing::EmptyTestEventListener {
 public:
  ResultStream(const ParentLink& parent, Mode mode) : parent_{parent}, mode_{mode} {}

  Judgement& verdict() { return verdict_; }
  [[nodiscard]] bool has_met_trouble() const { return has_met_trouble_; }

 private:
  void OnTestStart(const testing::TestInfo& test) override {
    name_ = fmt::format("{}.{}", test.test_suite_name(), split(test.name(), order_mark).front());
    verdict_ = {};
    began_ = Clock::now();
    parent_.send({{"began", name_}});
  }

  void OnTestPartResult(const testing::TestPartResult& part) override {
    if (part.failed()) verdict_.add_problem({Status::fail, with_own_words_first(trim(part.message()))});
    if (part.skipped()) verdict_.skip(trim(part.message()));
  }

  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    auto result = verdict_.result();
    result.name = name_;
    result.mode = mode_;
    result.seconds = seconds_since(began_);
    has_met_trouble_ = has_met_trouble_ || verdict_.has_problem();
    parent_.send({{"result", result}});
  }

  const ParentLink& parent_;
  Mode mode_;
  std::string name_;
  Judgement verdict_;
  Clock::time_point began_;
  bool has_met_trouble_ = false;
};

}  // namespace

int run_worker(ParentLink& parent) {
  auto order = parent.await().get<WorkOrder>();
  // GoogleTest aborts in a working folder that has been deleted.
  std::error_code error;
  if (fs::current_path(error).empty()) fs::current_path("/", error);
  testing::InitGoogleTest();
  auto& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  auto* stream = new ResultStream{parent, order.node.mode};
  listeners.Append(stream);

  Contexts contexts;
  for (int number = 0;; ++number) {
    const auto suffix = number == 0 ? "" : fmt::format("{}{}", order_mark, number);
    for (const auto& assignment : order.assignments) {
      const bool is_command = has(order.settings.rules.commands, assignment.name, &CommandCheck::name);
      const auto* registered =
          find_by(registered_checks(), is_command ? site_commands_family : family_of(assignment.name),
                  &RegisteredCheck::family);
      if (registered == nullptr) throw std::logic_error{"no check is called " + assignment.name};
      const auto suite = suite_of(assignment.name);
      testing::RegisterTest(suite.c_str(), (assignment.name.substr(suite.size() + 1) + suffix).c_str(),
                            nullptr, nullptr, __FILE__, __LINE__, [&, registered]() -> Check* {
                              Check* check = registered->make();
                              check->assign(order, assignment, parent, contexts, stream->verdict());
                              return check;
                            });
    }
    GTEST_FLAG_SET(filter, "*" + suffix);
    // The results carry the verdicts. The exit status only tells that the worker got this far.
    [[maybe_unused]] const int failed = RUN_ALL_TESTS();
    // An error may have spoiled a context.
    if (order.keeps_contexts_on.empty() || stream->has_met_trouble()) return 0;

    parent.send({{"idle", true}});
    const auto next = parent.await();
    if (next.contains("end")) return 0;
    next.get_to(order);
  }
}

}  // namespace gpuvet
