# All of gpuvet is one shared library, which exports main() and what include/gpuvet/ declares.
add_library(gpuvet_harness SHARED harness/cli/preflight.cpp harness/run/site_check.cpp)
add_library(gpuvet::harness ALIAS gpuvet_harness)
set_target_properties(gpuvet_harness PROPERTIES OUTPUT_NAME gpuvet)
target_link_libraries(gpuvet_harness PRIVATE gpuvet_cli gpuvet_suites INTERFACE GTest::gtest)
target_include_directories(gpuvet_harness INTERFACE "${PROJECT_SOURCE_DIR}/include")
target_compile_features(gpuvet_harness INTERFACE cxx_std_20)
# A RUNPATH here keeps a program's own RPATH, and any NCCL on it, out of the search when we load the node's.
target_link_options(gpuvet_harness PRIVATE "LINKER:--enable-new-dtags,--no-undefined" INTERFACE "${GPUVET_PROGRAM_LINK_OPTION}")
add_dependencies(gpuvet_harness gpuvet_simulator)
gpuvet_ship_target(gpuvet_harness lib/gpuvet RPATH "$ORIGIN" BUNDLE)

file(CONFIGURE OUTPUT no_checks.cpp CONTENT "\n")
add_executable(gpuvet "${CMAKE_CURRENT_BINARY_DIR}/no_checks.cpp")
# The program names the library's needs as its own, so that its RPATH finds them before LD_LIBRARY_PATH does.
target_link_options(gpuvet PRIVATE "LINKER:--no-as-needed")
target_link_libraries(gpuvet PRIVATE gpuvet::harness
  benchmark::benchmark fmt::fmt pugixml::pugixml simdjson::simdjson tomlplusplus::tomlplusplus yaml-cpp::yaml-cpp ZLIB::ZLIB "${GPUVET_RE2}")
gpuvet_ship_target(gpuvet bin RPATH "$ORIGIN/../lib/gpuvet")

function(gpuvet_ship_manual form destination name)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/${destination}")
  add_custom_command(TARGET gpuvet POST_BUILD VERBATIM
    COMMAND gpuvet manual ${form} > "${PROJECT_BINARY_DIR}/${destination}/${name}")
  install(FILES "${PROJECT_BINARY_DIR}/${destination}/${name}" DESTINATION "${destination}")
endfunction()
gpuvet_ship_manual(man share/man/man1 gpuvet.1)
gpuvet_ship_manual(bash share/bash-completion/completions gpuvet)

foreach(header IN ITEMS check kernel preflight report)
  gpuvet_ship_file("${PROJECT_SOURCE_DIR}/include/gpuvet/${header}.hpp" include/gpuvet)
endforeach()
# A check must be compiled against the very GoogleTest that the library runs it with.
get_target_property(googletest_folders GTest::gtest INTERFACE_INCLUDE_DIRECTORIES)
find_path(GPUVET_GTEST_INCLUDE gtest/gtest.h HINTS ${googletest_folders} REQUIRED)
install(DIRECTORY "${GPUVET_GTEST_INCLUDE}/gtest" DESTINATION include/gpuvet/googletest)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(gpuvetConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
configure_file("${PROJECT_SOURCE_DIR}/cmake/gpuvetConfig.cmake.in" gpuvetConfig.cmake @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/gpuvetConfig.cmake" "${CMAKE_CURRENT_BINARY_DIR}/gpuvetConfigVersion.cmake"
  "${PROJECT_SOURCE_DIR}/cmake/Embed.cmake" "${PROJECT_SOURCE_DIR}/cmake/Kernels.cmake" DESTINATION lib/cmake/gpuvet)
