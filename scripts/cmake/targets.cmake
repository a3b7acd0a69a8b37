include(${CMAKE_CURRENT_LIST_DIR}/package/add_plugin.cmake)

# A wheel's data goes to the prefix of the environment that it is installed into.
if(SKBUILD)
  set(STOKER_DESTINATION ${SKBUILD_DATA_DIR}/)
endif()
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME stoker)

# stoker_ship(TARGET FOLDER): a binary of the product, in FOLDER under the build folder or a prefix.
function(stoker_ship target folder)
  file(RELATIVE_PATH home /${folder} /lib/stoker)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
    INSTALL_RPATH "$ORIGIN/./${home};$ORIGIN/./${home}/libraries")
  if(NOT STOKER_PORTABLE)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  # The older kind of search path also serves the libraries that a carried library needs.
  target_link_options(${target} PRIVATE -Wl,--disable-new-dtags)
  install(TARGETS ${target} DESTINATION ${STOKER_DESTINATION}${folder})
  add_dependencies(product ${target})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "MODULE_LIBRARY")
    set_property(GLOBAL APPEND PROPERTY STOKER_MODULES ${target})
  endif()
endfunction()

# stoker_show_headers(LAYER FOLDER): the layer's include path reaches core/FOLDER through a link.
function(stoker_show_headers name folder)
  set(link ${PROJECT_BINARY_DIR}/layers/${name}/${folder})
  cmake_path(GET link PARENT_PATH parent)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/core/${folder} ${link} SYMBOLIC)
endfunction()

# stoker_add_layer(NAME FOLDER... [SHARED] [USES layer...] [LIBRARIES target...])
#
# Builds these folders of core/ as one library. Including a header of a layer that isn't in USES,
# directly or through another layer, fails to compile.
function(stoker_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED" "" "USES;LIBRARIES")
  foreach(folder ${arg_UNPARSED_ARGUMENTS})
    stoker_show_headers(${name} ${folder})
    list(APPEND patterns ${PROJECT_SOURCE_DIR}/core/${folder}/*.cpp)
  endforeach()
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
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

# stoker_add_module(NAME PATH [NVIDIA] SOURCES file... [LIBRARIES target...])
#
# lib/stoker/PATH.so, which is loaded only when it is needed, so that the rest runs without its
# libraries. NVIDIA's are the machine's own, so LD_LIBRARY_PATH comes first for them.
function(stoker_add_module name path)
  cmake_parse_arguments(PARSE_ARGV 2 arg "NVIDIA" "" "SOURCES;LIBRARIES")
  set(path lib/stoker/${path})
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME file)
  add_library(module_${name} MODULE ${arg_SOURCES})
  set_target_properties(module_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${file})
  target_link_libraries(module_${name} PRIVATE ${arg_LIBRARIES})
  stoker_ship(module_${name} ${folder})
  if(arg_NVIDIA)
    target_link_options(module_${name} PRIVATE -Wl,--enable-new-dtags)
  endif()
endfunction()

# stoker_add_own_plugin(NAME SOURCES file... [LIBRARIES target...] [OUTPUT folder])
#
# The target plugin_NAME, built as anyone's plugin is. Without OUTPUT, it ships.
function(stoker_add_own_plugin name)
  stoker_add_plugin(${name} ${ARGN} TARGET plugin_${name})
  if(NOT "OUTPUT" IN_LIST ARGN)
    stoker_ship(plugin_${name} lib/stoker/plugins)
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
