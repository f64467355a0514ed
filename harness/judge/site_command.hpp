// The verdict on one of the site file's commands.
#pragma once

#include "harness/judge/judgement.hpp"
#include "harness/model/command_outcome.hpp"
#include "harness/model/site_rules.hpp"

namespace gpuvet {

Judgement judge_site_command(const CommandCheck& check, const CommandOutcome& outcome);

}  // namespace gpuvet
