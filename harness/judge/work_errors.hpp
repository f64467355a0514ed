// What it means when work that is known to be correct does not finish.
#pragma once
#include "harness/model/finding.hpp"
#include "harness/model/work_error.hpp"

namespace gpuvet {

Problem judge_work_error(const WorkError& error);

}  // namespace gpuvet
