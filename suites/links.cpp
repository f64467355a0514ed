// How are the GPUs connected, and is every link up?
#include "harness/judge/links.hpp"

#include <fmt/format.h>

#include <map>

#include "harness/base/text.hpp"
#include "harness/judge/health.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/topology.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

GPUVET_CHECK(peer, topology, .stage = Stage::links) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  std::map<Connection, std::size_t> pairs;
  for (auto one = owned().begin(); one != owned().end(); ++one) {
    for (auto other = std::next(one); other != owned().end(); ++other) {
      const auto connection = connection_between(*one, *other, seen());
      ++pairs[connection];
      if (connection == connection_between(*one, *other, host())) continue;
      fail(finding("container.modes-differ",
                   fmt::format("in the container {} and {} are joined by {}, unlike on the host", one->label,
                               other->label, connection))
               .between(*one, *other));
    }
  }
  for (const auto& [connection, count] : pairs)
    note(fmt::format("{} over {}", counted(count, "pair"), connection));
}

// A job with one GPU is judged too: the link that is down will slow the next job, which has eight.
GPUVET_CHECK(peer, links, .stage = Stage::links, .scope = Scope::gpu) {
  adopt(judge_links(gpu(), seen(), {profile().switch_links, profile().link_group}));
  // Only the newest fabrics report their health, and the links are judged without that.
  if (const auto* device = nvml_device_of(gpu(), seen())) {
    if (const auto fabric = judge_fabric_health(gpu(), device->health);
        fabric.result().status != Status::skip)
      adopt(fabric);
  }
}

}  // namespace
}  // namespace gpuvet
