# Run after linking FILE. The conda compiler writes its own prefix into every RPATH, where dlopen would then find
# the toolchain's NCCL before the node's.
cmake_minimum_required(VERSION 3.25)

if(NOT BUNDLE)
  file(RPATH_REMOVE FILE "${FILE}")
  return()
endif()

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "${FILE}" RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|rt)\\.so")
file(MAKE_DIRECTORY "${FOLDER}")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  execute_process(COMMAND "${STRIP}" --strip-unneeded -o "${FOLDER}/${name}" "${library}" COMMAND_ERROR_IS_FATAL ANY)
endforeach()
file(RPATH_SET FILE "${FILE}" NEW_RPATH "$ORIGIN/../lib/gpuvet")
