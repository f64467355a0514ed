// The fingerprint of a node's rules, which `acceptance.json` and the hooks' state store.
#include <gtest/gtest.h>

#include "harness/record/remember.hpp"

namespace gpuvet::test {

// If this changes, an upgrade makes every stored pass due, and every fault of a site's rule unconfirmed.
// A new or renamed member of NodeRules, or of its parts, is enough for that.
TEST(StoredFingerprint, ItStaysTheSameBetweenReleases) {
  const NodeRules rules{.requirements = {.gpus = 8, .driver = {"580.*"}},
                        .waivers = {{.code = "hardware.nvlink",
                                     .until = "2027-01-31",
                                     .reason = "RMA",
                                     .subject = {{"gpu", "3"}}}},
                        .commands = {{.name = "site.scratch", .words = {"mountpoint", "/scratch"}}}};
  EXPECT_EQ(fingerprint_of(rules, "a profile", "2027-01-01"), "e1d2e2db");
  EXPECT_EQ(fingerprint_of({}, "", "2027-01-01"), "");
}

}  // namespace gpuvet::test
