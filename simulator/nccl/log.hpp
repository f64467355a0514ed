// The simulated NCCL's log. Its lines have the form of those that NCCL 2.27 and 2.32 write.
#pragma once

#include <string>
#include <string_view>

namespace gpuvet::simulator {

/// The value of one of NCCL's variables, or an empty text.
std::string nccl_setting(const char* name);

/// Written only if NCCL_DEBUG and NCCL_DEBUG_SUBSYS ask for it.
void log_info(std::string_view subsystem, const std::string& text);
/// `place` is the file, line and function in NCCL's source.
void log_warning(std::string_view place, const std::string& text);

/// The version, and the variables that are set.
void log_start();

/// How the table of paths names a GPU: "GPU/0-7000" for 0000:07:00.0.
std::string topology_name(std::string pci_address);

}  // namespace gpuvet::simulator
