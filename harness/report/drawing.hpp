// Draws a node: its NUMA nodes, PCIe switches, GPUs, NVLinks and adapters.
#pragma once

#include "harness/model/report.hpp"
#include "harness/report/page.hpp"

namespace gpuvet {

void add_drawing(Element body, const Report& report);

}  // namespace gpuvet
