# find_package(stoker) gives stoker_add_plugin(), the headers as stoker::plugin, and the program as
# stoker::stoker. The component `torch` adds libtorch as stoker::torch.
get_filename_component(stoker_PREFIX "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(stoker_PREFIX "${stoker_PREFIX}/../../.." ABSOLUTE)

if(NOT TARGET stoker::plugin)
  add_library(stoker::plugin INTERFACE IMPORTED)
  set_target_properties(stoker::plugin PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${stoker_PREFIX}/include")
  if(CMAKE_CXX_COMPILER_LOADED)
    set_target_properties(stoker::plugin PROPERTIES INTERFACE_COMPILE_FEATURES cxx_std_20)
  endif()
  add_executable(stoker::stoker IMPORTED)
  set_target_properties(stoker::stoker PROPERTIES IMPORTED_LOCATION "${stoker_PREFIX}/bin/stoker")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/add_plugin.cmake")
if("torch" IN_LIST stoker_FIND_COMPONENTS AND NOT TARGET stoker::torch)
  include("${CMAKE_CURRENT_LIST_DIR}/find_libtorch.cmake")
endif()
