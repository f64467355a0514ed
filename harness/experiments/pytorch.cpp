#include "harness/experiments/pytorch.hpp"

#include "harness/base/process/child.hpp"
#include "harness/model/evidence.hpp"

extern "C" const char gpuvet_torch_probe[];

namespace gpuvet {

PyTorchView ask_pytorch(Deadline deadline) {
  auto python = find_program("python3");
  if (!python) python = find_program("python");
  if (!python) return {};

  Command command{.words = {*python, "-B", "-c", gpuvet_torch_probe}};
  const auto finished = run_to_end(command, deadline);
  const auto answer = value_after(finished.output, "gpuvet-torch:");
  if (!answer) {
    throw std::runtime_error{python->string() + " " +
                             (finished.status ? finished.status->describe() : "did not answer in time") +
                             last_line_suffix(finished.output)};
  }
  const auto seen = nlohmann::json::parse(*answer);
  return {.installed = seen.at("installed"),
          .version = seen.value("version", ""),
          .cuda = seen.value("cuda", ""),
          .uuids = seen.value("uuids", std::vector<std::string>{}),
          .error = seen.value("error", "")};
}

}  // namespace gpuvet
