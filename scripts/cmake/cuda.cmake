# The CUDA Toolkit and NCCL, both optional. nvcc compiles two small files, by commands of their own:
# as a language of CMake's it would get the host compiler's flags, and lengthen every configuration.

set(STOKER_CUDA_ARCHITECTURES "80;90" CACHE STRING "GPUs that get machine code; others from 7.5 on compile PTX when they start")

set(STOKER_HAS_CUDA OFF)
set(STOKER_HAS_NCCL OFF)
if(STOKER_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(CUDAToolkit_FOUND AND TARGET CUDA::cublas AND TARGET CUDA::cuda_driver)
  set(STOKER_HAS_CUDA ON)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NCCL_HOME PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR} ENV NCCL_HOME PATH_SUFFIXES lib)
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    set(STOKER_HAS_NCCL ON)
  endif()
endif()
if(NOT STOKER_NVCC)
  set(STOKER_NVCC ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
message(STATUS "CUDA: ${STOKER_HAS_CUDA}, NCCL: ${STOKER_HAS_NCCL}")

# stoker_compile_cuda(OUTPUT SOURCE FLAG...)
function(stoker_compile_cuda output source)
  set(targets -gencode=arch=compute_75,code=compute_75)
  foreach(number ${STOKER_CUDA_ARCHITECTURES})
    list(APPEND targets -gencode=arch=compute_${number},code=sm_${number})
  endforeach()
  # No contraction into FMA, as on the CPU.
  add_custom_command(OUTPUT ${output} DEPENDS ${source} DEPFILE ${CMAKE_CURRENT_BINARY_DIR}/${output}.d VERBATIM
    COMMAND ${STOKER_NVCC} -std=c++17 -O2 --fmad=false ${targets} ${ARGN}
      $<$<BOOL:${STOKER_WARNINGS_AS_ERRORS}>:--Werror=all-warnings>
      -I${PROJECT_SOURCE_DIR}/core -I${PROJECT_SOURCE_DIR}/core/include -Xcompiler=-idirafter,${DLPACK_INCLUDE_DIR}
      -MD -MF ${output}.d -o ${CMAKE_CURRENT_BINARY_DIR}/${output} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    COMMAND_EXPAND_LISTS)
endfunction()
