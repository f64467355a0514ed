// Joins the nodes' records to the results that the fleet's report shows.
#pragma once

#include "harness/accept/acceptance_plan.hpp"

namespace gpuvet {

/// The node's record, up to date with Slurm's view and the present rules. A folder of an earlier release has
/// only reports, and the record is then made from those.
NodeRecord& recall_record(const SlurmNode& node, const AcceptancePlan& plan, Journal& journal);

/// Takes the result of a node's job into its record, once. `report` is null if the job wrote none.
void learn_result(const NodeResult& result, const Report* report, const AcceptancePlan& plan,
                  Journal& journal);

/// The earlier result of a node that is not tested now, if that still holds.
std::optional<NodeResult> standing_result(const SlurmNode& node, const AcceptancePlan& plan,
                                          const Journal& journal);

/// For a node that is resumed for a test. Why its pass proves nothing about a fault that its drain reason
/// names: the check that found it did not pass. Otherwise empty.
std::string why_pass_is_too_narrow(const NodeRecord& record, const Report& report,
                                   const AcceptOptions& options);

/// A run passes only what it tests. An open fault, or a test that is still owed, outranks that pass.
void add_what_the_record_knows(NodeResult& result, const NodeRecord& record, const std::string& today);

}  // namespace gpuvet
