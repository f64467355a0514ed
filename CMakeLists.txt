cmake_minimum_required(VERSION 3.25)
project(gpuvet VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

option(GPUVET_TESTS "Build gpuvet's own tests and benchmark" ${PROJECT_IS_TOP_LEVEL})
set(GPUVET_IMAGE_LIBC "" CACHE PATH "A folder of glibc's libraries, for the minimal image; the compiler's if empty")

find_package(Threads REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(GTest REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(pugixml REQUIRED)
include(GpuHeaders)
include(Embed)
include(Layout)

add_library(gpuvet_settings INTERFACE)
target_include_directories(gpuvet_settings INTERFACE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(gpuvet_settings INTERFACE GPUVET_VERSION="${PROJECT_VERSION}")
# Designated initialisers leave members at their defaults on purpose.
target_compile_options(gpuvet_settings INTERFACE
  -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wno-missing-field-initializers)
target_link_libraries(gpuvet_settings INTERFACE gpuvet_gpu_headers Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(kernels)
add_subdirectory(harness)
add_subdirectory(suites)
add_subdirectory(simulator)
add_subdirectory(harness/cli)
include(MinimalImage)

gpuvet_ship_file(results/report.schema.json share/gpuvet)
gpuvet_ship_file(scripts/gpuvet-hardware bin OWNER_EXECUTE GROUP_EXECUTE WORLD_EXECUTE)
gpuvet_ship_file(LICENSE share/gpuvet)

if(GPUVET_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
