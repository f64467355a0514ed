include(GoogleTest)
find_program(GPUVET_XMLLINT xmllint REQUIRED)
find_program(GPUVET_CHECK_JSONSCHEMA check-jsonschema REQUIRED)
find_program(GPUVET_CUOBJDUMP cuobjdump REQUIRED)
find_program(GPUVET_JQ jq REQUIRED)
find_program(GPUVET_PYTHON python3 REQUIRED)
find_library(GPUVET_CUDA_STUB libcuda.so PATH_SUFFIXES stubs lib/stubs lib64/stubs HINTS "${cuda_root}" REQUIRED)

# It patches a real NCCL's machine code, so it is built for x86-64 alone.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_library(gpuvet_both_nccls SHARED real_nccl/both_nccls.cpp real_nccl/fake_cuda.cpp real_nccl/redirect.cpp)
  target_link_libraries(gpuvet_both_nccls PRIVATE gpuvet_settings gpuvet_simulated_cuda)
  set_target_properties(gpuvet_both_nccls PROPERTIES CXX_VISIBILITY_PRESET default)
endif()

set(example "${PROJECT_SOURCE_DIR}/examples/site")
add_executable(gpuvet_site_program embedding/misbehaving_checks.cpp "${example}/checks.cpp")
target_link_libraries(gpuvet_site_program PRIVATE gpuvet::harness)
gpuvet_add_kernels(gpuvet_site_program "${example}/saxpy.cuh")
add_executable(gpuvet_application "${example}/train.cpp")
target_link_libraries(gpuvet_application PRIVATE gpuvet::harness)

add_executable(gpuvet_cpu_only_python suites/cpu_only_python.cpp)
target_link_options(gpuvet_cpu_only_python PRIVATE -Wl,--as-needed)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp */*_test.cpp)
add_executable(gpuvet_tests ${sources})
target_link_libraries(gpuvet_tests PRIVATE
  gpuvet::harness gpuvet_core gpuvet_suites gpuvet_simulator_setup pugixml::pugixml GTest::gmock)
# gpuvet's code, which the tests link directly, finds its tree three levels above the file that holds it.
set_target_properties(gpuvet_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin UNITY_BUILD_BATCH_SIZE ${GPUVET_UNIT_SIZE})
# Optimising the tests would only slow the build.
target_compile_options(gpuvet_tests PRIVATE -O0)
target_compile_definitions(gpuvet_tests PRIVATE
  GPUVET_PROGRAM="$<TARGET_FILE:gpuvet>"
  GPUVET_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  GPUVET_BUILD_DIR="${PROJECT_BINARY_DIR}"
  GPUVET_CMAKE="${CMAKE_COMMAND}"
  GPUVET_OBJDUMP="${CMAKE_OBJDUMP}"
  GPUVET_XMLLINT="${GPUVET_XMLLINT}"
  GPUVET_CHECK_JSONSCHEMA="${GPUVET_CHECK_JSONSCHEMA}"
  GPUVET_CUOBJDUMP="${GPUVET_CUOBJDUMP}"
  GPUVET_CTEST="${CMAKE_CTEST_COMMAND}"
  GPUVET_CPACK="${CMAKE_CPACK_COMMAND}"
  GPUVET_CPU_ONLY_PYTHON="$<TARGET_FILE:gpuvet_cpu_only_python>"
  GPUVET_JQ="${GPUVET_JQ}"
  GPUVET_PYTHON="${GPUVET_PYTHON}"
  GPUVET_CUDA_STUB="${GPUVET_CUDA_STUB}")
add_dependencies(gpuvet_tests gpuvet gpuvet_application gpuvet_cpu_only_python gpuvet_site_program)
if(TARGET gpuvet_both_nccls)
  add_dependencies(gpuvet_tests gpuvet_both_nccls)
endif()

include(Schedule.cmake)
include(docs/ExtendingExample.cmake)

# A site would build against the installed tree with the machine's own compiler.
find_program(GPUVET_SYSTEM_CXX c++ PATHS /usr/bin NO_DEFAULT_PATH)
if(NOT GPUVET_SYSTEM_CXX)
  set(GPUVET_SYSTEM_CXX "${CMAKE_CXX_COMPILER}")
endif()
function(gpuvet_test_example way)
  add_test(NAME Example.${way} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/embedding/build-example.sh" ${way} "${CMAKE_COMMAND}"
    "${PROJECT_BINARY_DIR}" "${GPUVET_NVCC}" -G "${CMAKE_GENERATOR}" "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}" ${ARGN})
  set_tests_properties(Example.${way} PROPERTIES TIMEOUT 900 COST 900)
endfunction()
if(NOT GPUVET_SANITIZE)
  gpuvet_test_example(find_package "-DCMAKE_CXX_COMPILER=${GPUVET_SYSTEM_CXX}")
  gpuvet_test_example(FetchContent "-DCMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE}"
    "-DGPUVET_nvml_INCLUDE=${GPUVET_nvml_INCLUDE}" "-DGPUVET_nccl_INCLUDE=${GPUVET_nccl_INCLUDE}"
    "-DGPUVET_verbs_INCLUDE=${GPUVET_verbs_INCLUDE}")
  set_tests_properties(Example.FetchContent PROPERTIES LABELS wide)
endif()

file(GLOB sources CONFIGURE_DEPENDS benchmark/*.cpp)
add_executable(gpuvet_benchmark ${sources})
target_link_libraries(gpuvet_benchmark PRIVATE gpuvet_core benchmark::benchmark)
target_compile_definitions(gpuvet_benchmark PRIVATE GPUVET_PROGRAM="$<TARGET_FILE:gpuvet>"
  GPUVET_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  GPUVET_TEST_CLUSTER="${PROJECT_SOURCE_DIR}/scripts/test-cluster"
  GPUVET_BROWSE="${PROJECT_SOURCE_DIR}/tests/support/browse.sh")
# What it times is in the program and in gpuvet_core.
target_compile_options(gpuvet_benchmark PRIVATE -O0)
add_dependencies(gpuvet_benchmark gpuvet)
