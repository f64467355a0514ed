# The toolkit's, NCCL's and libibverbs's headers. Their libraries are only ever loaded at run time.
gpuvet_find_nvcc()
get_filename_component(cuda_root "${GPUVET_NVCC}/../.." ABSOLUTE)

add_library(gpuvet_gpu_headers INTERFACE)
foreach(header IN ITEMS cuda nvml nccl)
  find_path(GPUVET_${header}_INCLUDE ${header}.h HINTS "${cuda_root}/include" REQUIRED)
  target_include_directories(gpuvet_gpu_headers SYSTEM INTERFACE "${GPUVET_${header}_INCLUDE}")
endforeach()
find_path(GPUVET_verbs_INCLUDE infiniband/verbs.h REQUIRED)
target_include_directories(gpuvet_gpu_headers SYSTEM INTERFACE "${GPUVET_verbs_INCLUDE}")

find_library(GPUVET_NCCL libnccl.so.2 HINTS "${cuda_root}/lib64" "${cuda_root}/lib"
  DOC "The NCCL to ship for nodes and images that have none")
