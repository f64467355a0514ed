// How the nodes of one srun step find each other without MPI: by notices in a folder that all of them see.
#pragma once

#include "harness/base/clock.hpp"
#include "harness/base/files.hpp"
#include "harness/base/wire.hpp"

namespace gpuvet {

struct Rendezvous {
  /// Empty for a run on one node.
  std::string folder;
  /// This node's place among those of the step.
  int index = 0;
  int size = 1;

  void post(const std::string& topic, const Message& notice) const;
  /// What the node at `from` has posted, if it has.
  [[nodiscard]] std::optional<Message> read(const std::string& topic, int from) const;
  /// Every node's notice, in order. Throws std::runtime_error at the deadline, or once a node has left
  /// without one.
  [[nodiscard]] std::vector<Message> gather(const std::string& topic, Deadline deadline) const;
  /// The name of the node at `from`, if it has left without posting a notice on this topic.
  [[nodiscard]] std::optional<std::string> left_without(const std::string& topic, int from) const;
  /// Tells the others not to wait for this node any more.
  void leave() const;
};
GPUVET_WIRE(Rendezvous, folder, index, size)

}  // namespace gpuvet
