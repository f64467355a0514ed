#include "harness/base/environment.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <cstdlib>

#include "harness/base/text.hpp"

namespace gpuvet {

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const auto equals = text.find('=');
    if (equals != std::string::npos) environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? std::nullopt : std::optional<std::string>{value};
}

std::optional<fs::path> find_program(const std::string& name) {
  for (const auto& folder : split(variable("PATH").value_or("/usr/local/bin:/usr/bin:/bin"), ':')) {
    const auto path = fs::path{folder} / name;
    if (access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path)) return fs::absolute(path);
  }
  return std::nullopt;
}

std::string node_name_in_slurm() {
  return variable("SLURMD_NODENAME") ? node_name() : split(node_name(), '.').front();
}

std::string kernel_release() {
  utsname system{};
  uname(&system);
  return system.release;
}

std::string node_name() {
  if (auto name = variable("SLURMD_NODENAME"); name && !name->empty()) return *name;
  utsname system{};
  uname(&system);
  return system.nodename;
}

}  // namespace gpuvet
