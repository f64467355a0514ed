cmake_minimum_required(VERSION 3.25)
project(site_checks LANGUAGES CXX)

set(GPUVET_GIT_URL "" CACHE STRING "Where to fetch gpuvet from; if empty, an installed one is used")
if(GPUVET_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(gpuvet GIT_REPOSITORY "${GPUVET_GIT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(gpuvet)
else()
  find_package(gpuvet REQUIRED)
endif()

# It has no main(), so it is gpuvet with the site's checks added.
add_executable(sitevet checks.cpp)
target_link_libraries(sitevet PRIVATE gpuvet::harness)
gpuvet_add_kernels(sitevet saxpy.cuh)

add_executable(train train.cpp)
target_link_libraries(train PRIVATE gpuvet::harness)
