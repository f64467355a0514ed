#include "harness/run/coordinator.hpp"

#include "harness/platform/containers/runtime.hpp"

#include <map>

#include "harness/base/process/child.hpp"
#include "harness/base/process/tree.hpp"

namespace gpuvet {
namespace {

/// GoogleTest obeys these, and some make it drop tests without a word.
bool steers_googletest(const Environment::value_type& variable) {
  const auto& name = variable.first;
  return name.starts_with("GTEST_") || name.starts_with("TESTBRIDGE_") || name == "XML_OUTPUT_FILE" ||
         name == "TEST_PREMATURE_EXIT_FILE" || name == "TEST_WARNINGS_OUTPUT_FILE";
}

class Coordinator {
 public:
  Coordinator(ParentLink& supervisor, fs::path shm_folder)
      : supervisor_{supervisor}, shm_folder_{std::move(shm_folder)} {}

  void serve() {
    for (;;) {
      while (const auto request = supervisor_.receive()) obey(*request);
      if (supervisor_.is_closed()) break;
      std::vector<Child*> children;
      for (auto& [id, worker] : workers_) children.push_back(&worker);
      Child::wait_for_news(children, ParentLink::descriptor());
      for (auto entry = workers_.begin(); entry != workers_.end();) {
        entry = relay(entry->first, entry->second, false) ? workers_.erase(entry) : std::next(entry);
      }
    }
    end_process_tree(getpid(), shm_folder_);
  }

 private:
  void obey(const Message& request) {
    if (request.contains("start")) {
      start(request.at("start"), request.at("role"), request.at("task"));
    } else if (request.contains("tell")) {
      if (const auto told = workers_.find(request.at("tell")); told != workers_.end())
        told->second.send(request.at("message"));
    } else if (const auto entry = workers_.find(request.at("stop")); entry != workers_.end()) {
      entry->second.end(shm_folder_);
      relay(entry->first, entry->second, true);
      workers_.erase(entry);
    }
  }

  void start(int id, const std::string& role, const Message& task) {
    auto command = helper_command(role);
    std::erase_if(command.environment, steers_googletest);
    try {
      workers_.try_emplace(id, command).first->second.send(task);
    } catch (const std::system_error& error) {
      supervisor_.send({{"worker", id}, {"exit_status", ExitStatus{.code = 1}}, {"output", error.what()}});
    }
  }

  /// Tells whether the worker is over. One that was given up on is, even if it cannot die.
  bool relay(int id, Child& worker, bool given_up) {
    while (const auto message = worker.receive()) supervisor_.send({{"worker", id}, {"message", *message}});
    if (!worker.exit_status() && !given_up) return false;
    supervisor_.send({{"worker", id}, {"exit_status", worker.exit_status()}, {"output", worker.output()}});
    return true;
  }

  ParentLink& supervisor_;
  fs::path shm_folder_;
  std::map<int, Child> workers_;
};

}  // namespace

int coordinate(ParentLink& supervisor) {
  adopt_orphans();
  const auto settings = supervisor.await();
  supervisor.send({{"ready", true}});
  Coordinator{supervisor, settings.at("shm_folder").get<std::string>()}.serve();
  // An orderly supervisor kills us, so this one was killed itself, and its containers and folders are ours to
  // remove.
  if (settings.contains("clean_up")) {
    const auto& command = settings.at("clean_up");
    run_to_end(
        {command.at("words").get<std::vector<std::string>>(), command.at("environment").get<Environment>()},
        deadline_in(seconds_to_clean_up));
  }
  for (const auto& folder : settings.at("temporary_folders")) remove_tree(folder.get<std::string>());
  return 0;
}

}  // namespace gpuvet
