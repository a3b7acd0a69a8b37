# Defines stoker::torch, from the folder in LIBTORCH, or else from the active Python's PyTorch.
# PyTorch's own package file isn't used: with a CUDA build, it fails unless the CUDA Toolkit is there.
set(LIBTORCH "$ENV{LIBTORCH}" CACHE PATH "A libtorch folder; by default that of Python's PyTorch")
set(stoker_libtorch "${LIBTORCH}")
if(NOT stoker_libtorch)
  find_program(stoker_python NAMES python3 python NAMES_PER_DIR NO_CACHE
    HINTS ENV VIRTUAL_ENV ENV CONDA_PREFIX PATH_SUFFIXES bin)
  execute_process(
    COMMAND "${stoker_python}" -c "import importlib.util as u; print(*u.find_spec('torch').submodule_search_locations)"
    OUTPUT_VARIABLE stoker_libtorch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(stoker_libtorch AND NOT (EXISTS "${stoker_libtorch}/lib/libtorch_cpu.so" AND EXISTS "${stoker_libtorch}/include/ATen"))
  message(FATAL_ERROR "libtorch was not found in ${stoker_libtorch}. Give -DLIBTORCH the folder that has its lib and include.")
elseif(NOT stoker_libtorch)
  message(FATAL_ERROR "libtorch was not found. Activate an environment that has PyTorch, or unpack "
    "libtorch and give its folder, as in `cmake -B build -DLIBTORCH=/opt/libtorch`.")
endif()
message(STATUS "Using the libtorch in ${stoker_libtorch}")

# The GPU's libraries are not linked, since the plugin loads them only if a run needs them.
add_library(stoker::torch INTERFACE IMPORTED)
target_include_directories(stoker::torch INTERFACE
  "${stoker_libtorch}/include" "${stoker_libtorch}/include/torch/csrc/api/include")
target_link_libraries(stoker::torch INTERFACE
  "${stoker_libtorch}/lib/libtorch_cpu.so" "${stoker_libtorch}/lib/libc10.so" ${CMAKE_DL_LIBS})
