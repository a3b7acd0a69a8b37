if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "Stoker runs on Linux only")
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# Most of a small file's time goes into headers, so each target compiles as one file by default.
# Names in unnamed namespaces must therefore be unique within a target.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# -O3 is for the few loops that gain from it; elsewhere it only costs compile time.
set(CMAKE_C_FLAGS_RELEASE -O2)
set(CMAKE_CXX_FLAGS_RELEASE -O2)

# Contraction into FMA would make results depend on the instruction set.
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)  # false alarms in std::string, GCC bug 105329
endif()
if(STOKER_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(STOKER_SANITIZERS)
  add_compile_options(-fsanitize=${STOKER_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${STOKER_SANITIZERS})
endif()
add_link_options(-Wl,--as-needed)

# With the cache, a wheel's build takes its objects from the checkout's. Paths count from the build
# folder, so that it doesn't matter where that lies.
set(STOKER_COMPILER_CACHE ${PROJECT_SOURCE_DIR}/build/ccache CACHE PATH "Where ccache keeps objects; empty for no cache")
find_program(CCACHE_PROGRAM ccache)
cmake_path(GET STOKER_COMPILER_CACHE PARENT_PATH cache_parent)
execute_process(COMMAND test -w "${cache_parent}" RESULT_VARIABLE cannot_cache)
if(CCACHE_PROGRAM AND NOT cannot_cache AND NOT CMAKE_CXX_COMPILER_LAUNCHER AND NOT STOKER_SANITIZERS)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_DIR=${STOKER_COMPILER_CACHE} CCACHE_BASEDIR=${PROJECT_BINARY_DIR} ${CCACHE_PROGRAM})
endif()
