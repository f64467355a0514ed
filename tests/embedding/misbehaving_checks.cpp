// A site's checks that go wrong in every way, for embedding_test.cpp.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <gpuvet/check.hpp>
#include <iostream>
#include <limits>

GPUVET_SITE_CHECK(Fails_on_gpu1) { EXPECT_NE(check.gpu().label, "gpu1") << "<b>not here</b>"; }

GPUVET_SITE_CHECK(fails_in_nv, .per_gpu = false) { ASSERT_NE(check.mode(), gpuvet::Mode::nv); }

GPUVET_SITE_CHECK(licence, .per_gpu = false, .level = gpuvet::Level::standard,
                  .action = gpuvet::Action::repair) {
  const std::string trouble = std::getenv("LICENCE") == nullptr ? "" : std::getenv("LICENCE");
  EXPECT_NE(trouble, "ne") << "the licence has ended";
  EXPECT_FALSE(trouble == "false") << "the licence has ended";
  EXPECT_EQ(trouble == "eq" ? trouble : "", "") << "the licence has ended";
  if (trouble == "fail") FAIL() << "the licence has ended";
}

GPUVET_SITE_CHECK(hangs, .timeout = 1) { pause(); }

GPUVET_SITE_CHECK(crashes, .remedy = "Mend the check.") { std::raise(SIGSEGV); }

GPUVET_SITE_CHECK(exits) { std::_Exit(0); }

GPUVET_SITE_CHECK(throws) { throw std::runtime_error{"no licence server"}; }

GPUVET_SITE_CHECK(wants_a_gpu, .per_gpu = false) { check.upload(std::vector{1}); }

GPUVET_SITE_CHECK(records_nonsense) {
  check.record("rate", std::numeric_limits<double>::quiet_NaN(), "GB/s");
}

GPUVET_SITE_CHECK(skips) { GTEST_SKIP() << "not on this node"; }

GPUVET_SITE_CHECK(chatters, .in_containers = false, .level = gpuvet::Level::standard) {
  std::cout << std::string(100'000, 'x') << std::flush;
}

namespace {
// NOLINTNEXTLINE(bugprone-unused-return-value)
const bool has_plain_test = std::getenv("WITH_PLAIN_TEST") != nullptr &&
                            testing::RegisterTest("Plain", "Test", nullptr, nullptr, __FILE__, __LINE__,
                                                  []() -> testing::Test* { return nullptr; }) != nullptr;
}  // namespace
