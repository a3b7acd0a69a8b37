# stoker_add_layer(NAME [SHARED | MODULE] [USES layer...] [LIBRARIES target...])
#
# The folder core/NAME as a library. Its headers are reached, as "NAME/file.hpp", through a
# link in a folder of its own, so that including a layer which isn't in USES fails to compile.
function(stoker_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED;MODULE" "" "USES;LIBRARIES")
  set(folder ${PROJECT_SOURCE_DIR}/core/${name})
  set(window ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${window})
  file(CREATE_LINK ${folder} ${window}/${name} SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM arg_USES PREPEND stoker_)
  if(arg_SHARED)
    add_library(stoker_${name} SHARED ${sources})
  elseif(arg_MODULE)
    add_library(stoker_${name} MODULE ${sources})
  else()
    add_library(stoker_${name} STATIC ${sources})
  endif()
  target_include_directories(stoker_${name} PUBLIC ${window})
  target_link_libraries(stoker_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
endfunction()

# stoker_add_plugin(NAME SOURCES file... [LIBRARIES target...] [OUTPUT folder])
#
# NAME.so, which sees only the public headers, and exports only its entry point. Without
# OUTPUT, it ships.
function(stoker_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OUTPUT" "SOURCES;LIBRARIES")
  add_library(plugin_${name} MODULE ${arg_SOURCES})
  if(NOT arg_OUTPUT)
    set(arg_OUTPUT ${PROJECT_BINARY_DIR}/lib/stoker/plugins)
    add_dependencies(product plugin_${name})
  endif()
  set_target_properties(plugin_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${arg_OUTPUT})
  target_link_libraries(plugin_${name} PRIVATE stoker_abi ${arg_LIBRARIES})
  target_link_options(plugin_${name} PRIVATE
    "-Wl,--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin_exports.map")
  if(NOT STOKER_SANITIZERS)
    target_link_options(plugin_${name} PRIVATE -Wl,-z,defs)
  endif()
endfunction()
