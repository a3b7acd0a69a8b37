# The headers of core/NAME are reached, as "NAME/file.hpp", through a link in layers/NAME.
function(stoker_show_headers name)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/layers/${name})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/core/${name} ${PROJECT_BINARY_DIR}/layers/${name}/${name} SYMBOLIC)
endfunction()

# stoker_add_layer(NAME [SHARED] [USES layer...] [LIBRARIES target...])
#
# The folder core/NAME as a library. Including a layer which isn't in USES fails to compile.
function(stoker_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED" "" "USES;LIBRARIES")
  stoker_show_headers(${name})

  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM arg_USES PREPEND stoker_)
  if(arg_SHARED)
    add_library(stoker_${name} SHARED ${sources})
  else()
    add_library(stoker_${name} STATIC ${sources})
  endif()
  target_include_directories(stoker_${name} PUBLIC ${PROJECT_BINARY_DIR}/layers/${name})
  target_link_libraries(stoker_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
endfunction()

# stoker_add_module(NAME PATH SOURCES file... [LIBRARIES target...])
#
# lib/stoker/PATH.so, which is loaded only when it is needed, so that the rest runs without its
# libraries.
function(stoker_add_module name path)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;LIBRARIES")
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME file)
  add_library(module_${name} MODULE ${arg_SOURCES})
  set_target_properties(module_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${file} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stoker/${folder})
  target_link_libraries(module_${name} PRIVATE ${arg_LIBRARIES})
  add_dependencies(product module_${name})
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

# stoker_add_optional_parts(NAME PACKAGES pkg-config-name... SOURCES file... STAND_IN file)
#
# NAME_parts: the sources, or else the stand-in, which says that their packages were missing. That
# is also no_NAME_parts, for the tests.
function(stoker_add_optional_parts name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "STAND_IN" "PACKAGES;SOURCES")
  add_library(no_${name}_parts OBJECT EXCLUDE_FROM_ALL ${arg_STAND_IN})
  target_link_libraries(no_${name}_parts PUBLIC stoker_abi)
  pkg_check_modules(${name} IMPORTED_TARGET GLOBAL ${arg_PACKAGES})
  if(${name}_FOUND)
    add_library(${name}_parts OBJECT ${arg_SOURCES})
    target_link_libraries(${name}_parts PUBLIC stoker_abi PkgConfig::${name})
  else()
    add_library(${name}_parts ALIAS no_${name}_parts)
  endif()
endfunction()
