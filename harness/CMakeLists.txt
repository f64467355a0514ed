add_library(gpuvet_harness STATIC
  check/check.cpp
  check/registry.cpp
  check/worker.cpp
  container/container.cpp
  container/recommend.cpp
  container/runtime.cpp
  diagnosis/catalogue.cpp
  diagnosis/gpu_trouble.cpp
  diagnosis/launch_output.cpp
  diagnosis/nccl_log.cpp
  diagnosis/verdict.cpp
  driver/communicator.cpp
  driver/cuda_api.cpp
  driver/device.cpp
  driver/exercises.cpp
  driver/find_nccl.cpp
  driver/library.cpp
  driver/nvml_api.cpp
  framework/pytorch.cpp
  job/job.cpp
  job/leader.cpp
  job/nccl_settings.cpp
  job/rank.cpp
  job/sums.cpp
  node/cuda_view.cpp
  node/holders.cpp
  node/kernel_view.cpp
  node/nvml_view.cpp
  node/ownership.cpp
  node/survey.cpp
  node/topology.cpp
  process/child.cpp
  process/frames.cpp
  process/parent_link.cpp
  process/proc.cpp
  process/signals.cpp
  process/tree.cpp
  record/queries.cpp
  record/record.cpp
  report/json.cpp
  report/junit.cpp
  report/terminal.cpp
  run/coordinator.cpp
  run/crew.cpp
  run/plan.cpp
  run/stage_run.cpp
  run/supervisor.cpp
  support/environment.cpp
  support/files.cpp
  support/text.cpp
  teardown/experiment.cpp)
add_library(gpuvet::harness ALIAS gpuvet_harness)
target_link_libraries(gpuvet_harness
  PUBLIC gpuvet_settings fmt::fmt GTest::gtest nlohmann_json::nlohmann_json
  PRIVATE gpuvet_kernels pugixml::pugixml)
gpuvet_embed(gpuvet_harness gpuvet_torch_probe "${CMAKE_CURRENT_SOURCE_DIR}/framework/torch_probe.py")
# The only host code that goes over whole buffers.
set_source_files_properties(driver/exercises.cpp job/sums.cpp PROPERTIES COMPILE_OPTIONS -O2)
