# Libraries that stand in for NVIDIA's, so that the real modules run without a GPU.
function(add_double name version)
  add_library(double_${name} SHARED ${name}.cpp)
  target_link_libraries(double_${name} PRIVATE CUDA::toolkit ${ARGN})
  set_target_properties(double_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
    CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/doubles)
endfunction()

if(STOKER_HAS_CUDA)
  add_double(cuda 1 stoker_device)
endif()
if(STOKER_HAS_NCCL)
  add_double(nccl 2 double_cuda)
  target_include_directories(double_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
endif()
