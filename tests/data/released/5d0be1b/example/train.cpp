// An application that checks its node before it starts. Its arguments go to `gpuvet run`.
#include <gpuvet/preflight.hpp>
#include <iostream>

int main(int count, char** words) try {
  const auto report = gpuvet::preflight({.arguments = {words + 1, words + count}});

  for (const auto& finding : report.findings) std::cerr << finding.code << ": " << finding.remedy << '\n';
  if (report.verdict != gpuvet::Status::pass) {
    std::cerr << "not starting: " << report.reason << '\n';
    return 1;
  }
  std::cout << "training on " << report.gpus.size() << " GPUs\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
