# stoker_add_plugin(NAME [SOURCES] file... [LIBRARIES target...] [OUTPUT folder] [TARGET name])
#
# Builds NAME.so, by default as the target NAME and into the present build folder. It exports only
# its entry point, and a missing symbol is an error when it is linked, not when it is loaded.
function(stoker_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OUTPUT;TARGET" "SOURCES;LIBRARIES")
  if(NOT arg_TARGET)
    set(arg_TARGET ${name})
  endif()
  if(NOT arg_OUTPUT)
    set(arg_OUTPUT ${CMAKE_CURRENT_BINARY_DIR})
  endif()
  add_library(${arg_TARGET} MODULE ${arg_UNPARSED_ARGUMENTS} ${arg_SOURCES})
  # The expression keeps a generator with several configurations from adding a folder for each.
  set_target_properties(${arg_TARGET} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY "$<1:${arg_OUTPUT}>"
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(${arg_TARGET} PRIVATE stoker::plugin ${arg_LIBRARIES})
  target_link_options(${arg_TARGET} PRIVATE
    "SHELL:-Xlinker \"--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin_exports.map\"")
  # A sanitizer's own symbols come from the program.
  if(NOT "${CMAKE_C_FLAGS} ${CMAKE_CXX_FLAGS}" MATCHES "-fsanitize=" AND NOT STOKER_SANITIZERS)
    target_link_options(${arg_TARGET} PRIVATE -Wl,-z,defs)
  endif()
endfunction()
