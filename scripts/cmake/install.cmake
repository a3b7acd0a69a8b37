# What an install holds beside its binaries. The build folder gets the same layout, so that
# build/bin/stoker works as an installed one does.
include(CMakePackageConfigHelpers)

# stoker_provide(PATH SOURCE): a file or folder of the checkout, as PATH under the prefix.
function(stoker_provide path source)
  cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${source} ${PROJECT_BINARY_DIR}/${path} SYMBOLIC)
  if(IS_DIRECTORY ${source})
    install(DIRECTORY ${source}/ DESTINATION ${STOKER_DESTINATION}${path}
      PATTERN __pycache__ EXCLUDE PATTERN runs EXCLUDE)
  else()
    file(REAL_PATH ${source} source)
    install(FILES ${source} DESTINATION ${STOKER_DESTINATION}${folder} RENAME ${name})
  endif()
endfunction()

# stoker_install_generated(PATH): a file that lies at PATH under the build folder.
function(stoker_install_generated path)
  cmake_path(GET path PARENT_PATH folder)
  install(FILES ${PROJECT_BINARY_DIR}/${path} DESTINATION ${STOKER_DESTINATION}${folder})
endfunction()

foreach(entry abi cpp torch plugin.h plugin.hpp torch.hpp)
  stoker_provide(include/stoker/${entry} core/include/stoker/${entry})
endforeach()
stoker_provide(include/stoker/carried/dlpack.h ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h)
stoker_provide(share/stoker/configs configs)
stoker_provide(share/stoker/docs docs)
stoker_provide(share/stoker/templates plugins/templates)
stoker_provide(share/bash-completion/completions/stoker scripts/completion/stoker.bash)
stoker_provide(share/zsh/site-functions/_stoker scripts/completion/stoker.zsh)
stoker_provide(share/fish/vendor_completions.d/stoker.fish scripts/completion/stoker.fish)
install(DIRECTORY plugins/python/ DESTINATION ${STOKER_DESTINATION}lib/stoker/python
  FILES_MATCHING PATTERN *.py PATTERN py.typed PATTERN __pycache__ EXCLUDE)

foreach(file add_plugin.cmake find_libtorch.cmake plugin_exports.map stoker-config.cmake)
  stoker_provide(lib/cmake/stoker/${file} scripts/cmake/package/${file})
endforeach()
write_basic_package_version_file(lib/cmake/stoker/stoker-config-version.cmake COMPATIBILITY AnyNewerVersion)
stoker_install_generated(lib/cmake/stoker/stoker-config-version.cmake)
configure_file(scripts/cmake/package/stoker.pc.in lib/pkgconfig/stoker.pc @ONLY)
stoker_install_generated(lib/pkgconfig/stoker.pc)

get_property(modules GLOBAL PROPERTY STOKER_MODULES)
if(NOT STOKER_SANITIZERS)
  set(schema share/stoker/config.schema.json)
  add_custom_command(OUTPUT ${schema} DEPENDS stoker ${modules} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E env --unset=STOKER_PLUGIN_PATH $<TARGET_FILE:stoker> schema > ${schema})
  add_custom_target(schema ALL DEPENDS ${schema})
  add_dependencies(product schema)
  stoker_install_generated(${schema})
endif()

list(TRANSFORM modules REPLACE ".+" "[[$<TARGET_FILE:\\0>]]")
list(JOIN modules " " modules)
install(CODE "
  set(programs [[$<TARGET_FILE:stoker>]] [[$<TARGET_FILE:examiner>]])
  set(modules ${modules})
  set(destination [[${STOKER_DESTINATION}lib/stoker/libraries]])
  include([[${PROJECT_SOURCE_DIR}/scripts/cmake/package/carry_libraries.cmake]])"
  COMPONENT libraries EXCLUDE_FROM_ALL)
if(STOKER_PORTABLE)
  install(DIRECTORY ${STOKER_PORTABLE}/licences DESTINATION ${STOKER_DESTINATION}lib/stoker/libraries
    COMPONENT libraries EXCLUDE_FROM_ALL)
endif()
