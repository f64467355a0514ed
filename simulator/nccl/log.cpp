#include "simulator/nccl/log.hpp"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <fstream>

namespace gpuvet::simulator {
namespace {

void write_line(const std::string& date, const std::string& text) {
  const auto path = nccl_setting("NCCL_DEBUG_FILE");
  std::ofstream file{path.empty() ? "/dev/stdout" : path, std::ios::app};
  file << date << "node:" << getpid() << ':' << getpid() << " [0] " << text << '\n';
}

}  // namespace

std::string nccl_setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void log_info(std::string_view subsystem, const std::string& text) {
  const auto chosen = nccl_setting("NCCL_DEBUG_SUBSYS");
  const auto subsystems = chosen.empty() ? "INIT,BOOTSTRAP,ENV" : chosen;
  if (nccl_setting("NCCL_DEBUG") == "INFO" && subsystems.find(subsystem) != std::string::npos)
    write_line("", "NCCL INFO " + text);
}

void log_warning(std::string_view place, const std::string& text) {
  if (nccl_setting("NCCL_DEBUG").empty()) return;
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> date{};
  const auto length = std::strftime(date.data(), date.size(), "[%F %T] ", localtime_r(&now, &local));
  write_line({date.data(), length}, std::string{place} + " NCCL WARN " + text);
}

void log_start() {
  log_info("INIT", "NCCL version 2.28.9+cuda12.9");
  for (const char* name : {"NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE"}) {
    if (const auto value = nccl_setting(name); !value.empty())
      log_info("ENV", name + (" set by environment to " + value) + ".");
  }
}

std::string topology_name(std::string pci_address) {
  std::erase_if(pci_address, [](char letter) { return letter == ':' || letter == '.'; });
  return "GPU/0-" + pci_address.substr(pci_address.find_first_not_of('0'));
}

}  // namespace gpuvet::simulator
