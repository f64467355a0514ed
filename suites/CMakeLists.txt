# Objects, not an archive: the checks register themselves, and nothing refers to them.
file(GLOB suites CONFIGURE_DEPENDS *.cpp)
add_library(gpuvet_suites OBJECT ${suites})
target_link_libraries(gpuvet_suites PUBLIC gpuvet_core)
