cmake_minimum_required(VERSION 3.22)
project(stoker VERSION 2.0.0 LANGUAGES C CXX)

option(STOKER_TESTS "Build the tests" OFF)
option(STOKER_CUDA "Build the GPU path, if the CUDA Toolkit is found" ON)
option(STOKER_WARNINGS_AS_ERRORS "Fail on any compiler warning" OFF)
set(STOKER_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, as address,undefined")

include(scripts/cmake/compiler.cmake)
include(scripts/cmake/libraries.cmake)
include(scripts/cmake/cuda.cmake)
include(scripts/cmake/targets.cmake)

# The program and its plugins, without the tests.
add_custom_target(product)

add_subdirectory(core)
add_subdirectory(plugins)
add_subdirectory(trackers)
include(scripts/cmake/install.cmake)
if(STOKER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
