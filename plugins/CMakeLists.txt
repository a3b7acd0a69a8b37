# A plugin's parts are a library apart from its entry point, so that the tests can link them too.

include_directories(.)
add_subdirectory(datasets)
add_subdirectory(transforms)

add_library(mlp_parts STATIC
  models/mlp/blas_limits.cpp
  models/mlp/device_engine.cpp
  models/mlp/fit.cpp
  models/mlp/host_engine.cpp
  models/mlp/inputs.cpp
  models/mlp/kernels.cpp
  models/mlp/launchers.cpp
  models/mlp/layout.cpp
  models/mlp/network.cpp
  models/mlp/products.cpp
  models/mlp/hyperparameters.cpp
  models/mlp/thread_pool.cpp
  models/mlp/weights.cpp)
target_link_libraries(mlp_parts PUBLIC stoker_abi fmt::fmt PkgConfig::openblas)
# Without these two, square roots and comparisons keep the loops scalar. Neither changes a result.
set_source_files_properties(models/mlp/kernels.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math")
stoker_add_own_plugin(mlp SOURCES models/mlp/mlp.cpp LIBRARIES mlp_parts)
if(STOKER_HAS_CUDA)
  stoker_compile_cuda(mlp_launch.o models/mlp/cuda/launch.cu --compile -Xcompiler=-fPIC,-fvisibility=hidden)
  stoker_add_module(mlp_cuda plugins/mlp/cuda NVIDIA
    SOURCES models/mlp/cuda/launcher.cpp ${CMAKE_CURRENT_BINARY_DIR}/mlp_launch.o
    LIBRARIES stoker_abi CUDA::cublas CUDA::cudart_static)
endif()

stoker_add_own_plugin(early_stopping SOURCES hooks/early_stopping/early_stopping.cpp LIBRARIES fmt::fmt)

# None of these needs Python to be built: the package reaches the ABI through ctypes.
stoker_add_own_plugin(python SOURCES python/python.cpp)
stoker_add_own_plugin(torch SOURCES python/torch.cpp)
stoker_add_own_plugin(run_mirror SOURCES python/mirror.cpp)
stoker_add_own_plugin(wandb SOURCES python/wandb.cpp)
file(GLOB_RECURSE python_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} python/*.py python/py.typed)
foreach(file IN LISTS python_files)
  add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/lib/stoker/${file} DEPENDS ${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${PROJECT_BINARY_DIR}/lib/stoker/${file} VERBATIM)
endforeach()
list(TRANSFORM python_files PREPEND ${PROJECT_BINARY_DIR}/lib/stoker/)
add_custom_target(python_package ALL DEPENDS ${python_files})
add_dependencies(product python_package)
