# `cpack -G "TGZ;DEB;RPM"` makes an archive of the installed tree, and packages that put it under /usr.
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME "gpuvet-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_CONTACT "The gpuvet authors")
set(CPACK_PACKAGE_VENDOR "${CPACK_PACKAGE_CONTACT}")
set(CPACK_STRIP_FILES ON)

set(summary "Checks that a job will work on a GPU node")
set(description "gpuvet tests NVIDIA GPU nodes in Slurm clusters. This package starts nothing,
and changes no file of Slurm. /usr/share/doc/gpuvet/docs/install.md has the
lines for slurm.conf.")
set(nccl_summary "NCCL for gpuvet")
set(nccl_description "gpuvet uses this copy of NVIDIA's NCCL on nodes and in images that have none.
No other program sees it.")

# The tree brings all its libraries, except the glibc that it was built with.
execute_process(COMMAND "${CMAKE_C_COMPILER}" -E -dM -include features.h -x c /dev/null
  OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "define __GLIBC_MINOR__ ([0-9]+)" macros "${macros}")
set(glibc "2.${CMAKE_MATCH_1}")

set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "${summary}")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_RELEASE 1)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
string(REPLACE x86_64 amd64 architecture "${CMAKE_SYSTEM_PROCESSOR}")
string(REPLACE aarch64 arm64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE "${architecture}")
set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME gpuvet)
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION "${description}")
set(CPACK_DEBIAN_PROGRAM_PACKAGE_DEPENDS "libc6 (>= ${glibc})")
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SUGGESTS gpuvet-nccl)
set(CPACK_DEBIAN_NCCL_DESCRIPTION "${nccl_description}")
set(CPACK_DEBIAN_NCCL_PACKAGE_DEPENDS gpuvet)

set(CPACK_RPM_COMPONENT_INSTALL ON)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_ARCHITECTURE "${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_RPM_PACKAGE_GROUP Applications/System)
set(CPACK_RPM_PROGRAM_PACKAGE_NAME gpuvet)
set(CPACK_RPM_PROGRAM_PACKAGE_DESCRIPTION "${description}")
set(CPACK_RPM_PROGRAM_PACKAGE_REQUIRES "glibc >= ${glibc}")
set(CPACK_RPM_NCCL_PACKAGE_SUMMARY "${nccl_summary}")
set(CPACK_RPM_NCCL_PACKAGE_DESCRIPTION "${nccl_description}")
set(CPACK_RPM_NCCL_PACKAGE_REQUIRES gpuvet)
# gpuvet's own, and those of the libraries that it brings.
set(CPACK_RPM_PACKAGE_LICENSE
  "Apache-2.0 AND BSD-3-Clause AND MIT AND Zlib AND LGPL-2.1-or-later AND GPL-3.0-only WITH GCC-exception-3.1")
set(CPACK_RPM_NCCL_PACKAGE_LICENSE "Apache-2.0 AND BSD-3-Clause")
# Otherwise rpm would offer the simulator's libcuda.so.1, and the minimal image's glibc, to other packages.
set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
set(CPACK_RPM_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/lib/cmake /usr/share/man /usr/share/man/man1
  /usr/share/bash-completion /usr/share/bash-completion/completions)

set(CPACK_GPUVET_HAS_NCCL "${GPUVET_NCCL}")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS "${PROJECT_SOURCE_DIR}/cmake/package_modes.cmake")
set(CPACK_PROJECT_CONFIG_FILE "${PROJECT_SOURCE_DIR}/cmake/package_options.cmake")
include(CPack)
