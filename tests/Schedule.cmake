# Which of the tests run when. The lists hold filters of GoogleTest.

# `make test` leaves these out, and `make test-all` has them.
set(wide
  Wide*
  */Wide*
  # Each repeats, on more nodes, signals or modes, what a shorter test shows.
  Acceptance.PairsBlameTheSlowNode*
  Every/Preset.*/dgx_a100
  Every/Preset.*/dgx_h100
  Every/Preset.*/hgx_a100_40g
  Healthy.EverySignalInEveryScenarioAndMode
  Podman.AHealthyNodePassesAsRoot
  Templates.EverySignalEndsEach*
  # The seeded histories test these rules against the Slurm in memory.
  Everyday.ANodeMissesARequirement*
  Everyday.ARepairedCable*
  Repairs.AnOldPassReleasesNoNode*
  Repairs.APatrolDrainsAtOnce*)
# A guest emulates two CPUs, so no other test runs beside it.
set(guests Guest.*)
set(wide_guests WideGuest.* OtherNodes.OnCgroupV2*)
# These take a minute or more. They start first, so that they do not end last.
set(long ManualOnACluster.* Depth.EachFault* HealthState.OneHang* Templates.EachRuns* Cancellation.TheProgramCleansUp*)
# What differs between Slurm's versions.
set(on_newer_slurm RealSlurm.* RealReservations.* Repairs.TheHookDrains* Repairs.NeitherAReboot*
  Acceptance.TheReservationRoundTrip* Cancellation.TheProgramCleansUp*
  Cancellation.EachLayout*)
set(wide_on_newer_slurm Acceptance.* Cancellation.* Everyday.* Repairs.*)

set(test_seconds 300)
if(GPUVET_SANITIZE)
  set(test_seconds 900)
endif()
function(gpuvet_add_tests taken left_out)
  string(REPLACE ";" ":" filter "${taken}-${left_out}")
  gtest_discover_tests(gpuvet_tests NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 TEST_FILTER "${filter}" ${ARGN})
endfunction()
gpuvet_add_tests("*" "${wide};${guests};${wide_guests};${long}" PROPERTIES TIMEOUT ${test_seconds})
gpuvet_add_tests("${long}" "" PROPERTIES TIMEOUT 900 COST 300)
gpuvet_add_tests("${wide}" "${wide_guests}" PROPERTIES TIMEOUT 1800 LABELS wide)
gpuvet_add_tests("${guests}" "" PROPERTIES TIMEOUT 900 RUN_SERIAL ON LABELS guest)
gpuvet_add_tests("${wide_guests}" "" PROPERTIES TIMEOUT 900 RUN_SERIAL ON LABELS wide)
gpuvet_add_tests("${on_newer_slurm}" "" TEST_PREFIX Slurm2411.
  PROPERTIES TIMEOUT ${test_seconds} COST 100 ENVIRONMENT GPUVET_TEST_SLURM=24.11)
gpuvet_add_tests("${wide_on_newer_slurm}" "${on_newer_slurm}" TEST_PREFIX Slurm2411.
  PROPERTIES TIMEOUT 900 ENVIRONMENT GPUVET_TEST_SLURM=24.11 LABELS wide)
