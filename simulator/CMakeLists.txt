add_library(gpuvet_simulator_node STATIC node/adapters.cpp node/clients.cpp node/state.cpp)
target_link_libraries(gpuvet_simulator_node PUBLIC gpuvet_settings)

add_library(gpuvet_simulator_setup STATIC
  setup/dumped_node.cpp
  setup/fault_forms.cpp
  setup/faults.cpp
  setup/loader_cache.cpp
  setup/network_tree.cpp
  setup/node_file.cpp
  setup/node_profile.cpp
  setup/node_tree.cpp setup/runtime_settings.cpp
  setup/simulated_node.cpp)
target_link_libraries(gpuvet_simulator_setup PUBLIC gpuvet_core gpuvet_simulator_node)

add_custom_target(gpuvet_simulator)

# Like the vendor's, these go into any container on their own, so they need nothing but glibc and each other.
function(gpuvet_simulated_part target name)
  target_link_libraries(${target} PRIVATE gpuvet_simulator_node)
  target_compile_options(${target} PRIVATE -O2)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "" SUFFIX "")
  if(GPUVET_SANITIZE)
    gpuvet_ship_target(${target} lib/gpuvet/simulator RPATH "${PROJECT_BINARY_DIR}/lib/gpuvet")
  else()
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc "LINKER:--exclude-libs,ALL,--gc-sections,--as-needed" -s)
    gpuvet_ship_target(${target} lib/gpuvet/simulator)
  endif()
  add_dependencies(gpuvet_simulator ${target})
endfunction()

add_library(gpuvet_simulated_cuda SHARED
  cuda/clock.cpp cuda/contexts.cpp cuda/copies.cpp cuda/devices.cpp cuda/launches.cpp cuda/mask.cpp cuda/memory.cpp)
gpuvet_simulated_part(gpuvet_simulated_cuda libcuda.so.1)

add_library(gpuvet_simulated_nvml SHARED nvml/devices.cpp nvml/events.cpp nvml/for_nccl.cpp nvml/health.cpp nvml/links.cpp nvml/usage.cpp)
gpuvet_simulated_part(gpuvet_simulated_nvml libnvidia-ml.so.1)

add_library(gpuvet_simulated_nccl SHARED nccl/communicator.cpp nccl/exports.cpp nccl/log.cpp nccl/network.cpp nccl/reduce.cpp nccl/segment.cpp)
target_link_libraries(gpuvet_simulated_nccl PRIVATE gpuvet_simulated_cuda)
gpuvet_simulated_part(gpuvet_simulated_nccl libnccl.so.2)

add_library(gpuvet_simulated_cublas SHARED cublas/exports.cpp)
target_link_libraries(gpuvet_simulated_cublas PRIVATE gpuvet_simulated_cuda)
gpuvet_simulated_part(gpuvet_simulated_cublas libcublas.so.12)

add_library(gpuvet_simulated_verbs SHARED verbs/exports.cpp verbs/transfers.cpp)
target_link_libraries(gpuvet_simulated_verbs PRIVATE gpuvet_simulated_cuda)
gpuvet_simulated_part(gpuvet_simulated_verbs libibverbs.so.1)

add_executable(gpuvet_simulated_smi tools/nvidia_smi.cpp)
target_link_libraries(gpuvet_simulated_smi PRIVATE gpuvet_simulated_nvml)
gpuvet_simulated_part(gpuvet_simulated_smi nvidia-smi)

add_executable(gpuvet_simulated_container_cli tools/nvidia_container_cli.cpp)
gpuvet_simulated_part(gpuvet_simulated_container_cli nvidia-container-cli)

add_executable(gpuvet_simulated_tenant tools/tenant.cpp)
target_link_libraries(gpuvet_simulated_tenant PRIVATE gpuvet_simulated_cuda gpuvet_simulated_nvml)
gpuvet_simulated_part(gpuvet_simulated_tenant tenant)

add_executable(gpuvet_simulated_training tools/training.cpp)
target_link_libraries(gpuvet_simulated_training PRIVATE gpuvet_simulated_cuda)
gpuvet_simulated_part(gpuvet_simulated_training simulated-training)

file(GLOB presets CONFIGURE_DEPENDS presets/*.json)
foreach(preset IN LISTS presets)
  gpuvet_ship_file("${preset}" share/gpuvet/presets)
endforeach()
