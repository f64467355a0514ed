// The drawn parts of a node's page. Each adds nothing if the run has nothing to draw.
#pragma once

#include "harness/model/report.hpp"
#include "harness/report/page.hpp"

namespace gpuvet {

struct GridLine {
  double left = 0;
  double right = 0;
  double y = 0;
  double label_gap = 0;
};

/// A level line across a chart, with its value on the left.
void add_grid_line(Element svg, const GridLine& line, double value);
void add_grid_line(Element svg, const GridLine& line, const std::string& label);

void add_peer_matrices(Element body, const Report& report);
void add_collective_curves(Element body, const Report& report);
void add_teardown_times(Element body, const Report& report);

}  // namespace gpuvet
