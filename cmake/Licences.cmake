# The tree brings other projects' code with it, so it brings their licences too. They come from the toolchain's
# packages. A site that builds against its own packages knows their licences itself.
cmake_path(GET GPUVET_RE2_INCLUDE PARENT_PATH conda_prefix)
if(NOT EXISTS "${conda_prefix}/conda-meta")
  return()
endif()
set(licences "${PROJECT_BINARY_DIR}/licenses")

# Copies the package's licences into the folder NAME, with a note of where the package came from.
function(gpuvet_take_licences name package)
  file(GLOB record "${conda_prefix}/conda-meta/${package}-[0-9]*.json")
  if(NOT record)
    return()
  endif()
  file(READ "${record}" record)
  foreach(key IN ITEMS name version build license extracted_package_dir)
    string(JSON its_${key} ERROR_VARIABLE absent GET "${record}" ${key})
  endforeach()
  file(WRITE "${licences}/${name}/ORIGIN"
    "conda-forge's package ${its_name} ${its_version} ${its_build}\nLicence: ${its_license}\n")
  # Most packages leave their licences in conda's cache. ARGN has the files of those that install them.
  file(GLOB_RECURSE texts "${its_extracted_package_dir}/info/licenses/*" ${ARGN})
  file(COPY ${texts} DESTINATION "${licences}/${name}" NO_SOURCE_PERMISSIONS)
  file(GLOB taken "${licences}/${name}/*")
  if(taken STREQUAL "${licences}/${name}/ORIGIN")
    message(WARNING "conda's cache has lost the licence of ${package}. Before you pass packages on, "
                    "delete .toolchain and build again.")
  endif()
endfunction()

foreach(package IN ITEMS benchmark cli11 fmt gtest nccl nlohmann_json pugixml re2 simdjson tomlplusplus yaml-cpp zlib)
  gpuvet_take_licences(${package} ${package})
endforeach()
# pugixml has the text only at the end of its header.
file(READ "${conda_prefix}/include/pugixml.hpp" header)
string(FIND "${header}" "/**" start REVERSE)
string(SUBSTRING "${header}" ${start} -1 notice)
file(WRITE "${licences}/pugixml/LICENSE" "${notice}")
file(REMOVE "${licences}/pugixml/README.md")

# libstdc++ and libgcc are under the GPL 3 with an exception. Only the linker's package has the GPL's text.
file(GLOB linker "${conda_prefix}/conda-meta/ld_impl_linux-*.json")
set(gpl "")
if(linker)
  file(READ "${linker}" linker)
  string(JSON folder ERROR_VARIABLE absent GET "${linker}" extracted_package_dir)
  set(gpl "${folder}/info/licenses/COPYING3")
endif()
gpuvet_take_licences(gcc libstdcxx "${conda_prefix}/share/licenses/libstdc++/*" ${gpl})

# The minimal image has glibc, and Apptainer's scripts.
gpuvet_take_licences(glibc "sysroot_linux-*" "${GPUVET_IMAGE_LIBC}/../usr/share/licenses/glibc/*")
gpuvet_take_licences(apptainer apptainer)

install(DIRECTORY "${licences}" DESTINATION share/doc/gpuvet PATTERN nccl EXCLUDE)
if(GPUVET_NCCL AND EXISTS "${licences}/nccl")
  install(DIRECTORY "${licences}/nccl/" DESTINATION share/doc/gpuvet-nccl COMPONENT nccl EXCLUDE_FROM_ALL)
endif()
