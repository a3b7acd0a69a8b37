# The toolchain of scripts/package, which installs what it names under build/portable.
get_filename_component(STOKER_PORTABLE ${CMAKE_CURRENT_LIST_DIR}/../../build/portable ABSOLUTE)

set(CMAKE_C_COMPILER ${STOKER_PORTABLE}/compilers/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${STOKER_PORTABLE}/compilers/bin/x86_64-conda-linux-gnu-g++)
set(CUDAToolkit_ROOT ${STOKER_PORTABLE}/compilers/targets/x86_64-linux)
set(STOKER_NVCC ${STOKER_PORTABLE}/compilers/bin/nvcc --compiler-bindir ${CMAKE_CXX_COMPILER})

set(CMAKE_PREFIX_PATH ${STOKER_PORTABLE}/libraries ${STOKER_PORTABLE}/compilers)
set(ENV{PKG_CONFIG_LIBDIR} ${STOKER_PORTABLE}/libraries/lib/pkgconfig)

# Such a system's libstdc++ is too old for C++20. Each binary hides its own copy, so that plugins and
# Python's extensions keep the system's.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -Wl,--exclude-libs,ALL,--gc-sections,--strip-debug,-z,defs")
endforeach()
