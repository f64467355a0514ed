# The build tree is laid out like an installed one, so that one program serves both and either can be bound into
# a container. harness/base/installation.hpp is the other half of this.

function(gpuvet_ship_file file destination)
  cmake_path(GET file FILENAME name)
  configure_file("${file}" "${PROJECT_BINARY_DIR}/${destination}/${name}" COPYONLY)
  install(FILES "${file}" DESTINATION "${destination}"
    PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ ${ARGN})
endfunction()

# Ships a program or library, with this RPATH or none. BUNDLE copies the libraries that it needs, but for glibc's,
# to lib/gpuvet.
function(gpuvet_ship_target target destination)
  cmake_parse_arguments(PARSE_ARGV 2 ship BUNDLE RPATH "")
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${destination}"
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${destination}")
  if(ship_RPATH)
    list(JOIN CMAKE_PREFIX_PATH "/lib:" search_path)
    string(MAKE_C_IDENTIFIER "${ship_RPATH}" room)
    target_link_options(${target} PRIVATE "LINKER:-rpath,${search_path}/lib:/room/for/${room}")
  endif()
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DFILE=$<TARGET_FILE:${target}>" "-DRPATH=${ship_RPATH}" "-DBUNDLE=${ship_BUNDLE}"
            "-DSTRIP=${CMAKE_STRIP}" "-DCMAKE_OBJDUMP=${CMAKE_OBJDUMP}" "-DFOLDER=${PROJECT_BINARY_DIR}/lib/gpuvet"
            -P "${PROJECT_SOURCE_DIR}/cmake/make_relocatable.cmake")
  install(PROGRAMS "$<TARGET_FILE:${target}>" DESTINATION "${destination}")
endfunction()

# An RPATH, unlike a RUNPATH, outranks an image's LD_LIBRARY_PATH with its older libstdc++. This is where a container
# finds our libraries.
set(GPUVET_PROGRAM_LINK_OPTION "LINKER:--disable-new-dtags,-rpath,/.gpuvet/lib/gpuvet")

install(DIRECTORY "${PROJECT_BINARY_DIR}/lib/gpuvet/" DESTINATION lib/gpuvet
  PATTERN libgpuvet.so EXCLUDE PATTERN nccl EXCLUDE PATTERN simulator EXCLUDE)

if(GPUVET_NCCL)
  file(REAL_PATH "${GPUVET_NCCL}" nccl_file)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib/gpuvet/nccl")
  file(CREATE_LINK "${nccl_file}" "${PROJECT_BINARY_DIR}/lib/gpuvet/nccl/libnccl.so.2" SYMBOLIC)
  # A component of its own, since it is far larger than all the rest.
  install(FILES "${nccl_file}" DESTINATION lib/gpuvet/nccl RENAME libnccl.so.2 COMPONENT nccl EXCLUDE_FROM_ALL)
endif()
