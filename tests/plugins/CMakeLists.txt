# What the end-to-end tests load into the real program.

set(working ${PROJECT_BINARY_DIR}/tests/working_plugins)
stoker_add_own_plugin(scripted_data SOURCES scripted_data.cpp OUTPUT ${working})
stoker_add_own_plugin(scripted_model SOURCES scripted_model.cpp OUTPUT ${working})
stoker_add_own_plugin(lone_model SOURCES scripted_model.cpp OUTPUT ${working})
target_compile_definitions(plugin_lone_model PRIVATE LONE)
stoker_add_own_plugin(auditor SOURCES auditor.cpp OUTPUT ${working})
stoker_add_own_plugin(teammate SOURCES teammate.cpp OUTPUT ${working})
stoker_add_own_plugin(spy SOURCES spy.cpp OUTPUT ${working})
stoker_add_own_plugin(recorder SOURCES recorder.cpp OUTPUT ${working})
stoker_add_own_plugin(logger SOURCES logger.cpp OUTPUT ${working})
stoker_add_own_plugin(file_tracker SOURCES file_tracker.cpp OUTPUT ${working})
stoker_add_own_plugin(orderly SOURCES orderly.cpp OUTPUT ${working})
stoker_add_own_plugin(labelled SOURCES orderly.cpp OUTPUT ${working})
target_compile_definitions(plugin_orderly PRIVATE NAME="orderly")
target_compile_definitions(plugin_labelled PRIVATE NAME="labelled" LABELLED)
stoker_add_own_plugin(sloppy SOURCES sloppy.cpp OUTPUT ${working})
stoker_add_own_plugin(c_counter SOURCES c_counter.c OUTPUT ${working})

# Two libraries from each source, to be loaded in either order.
foreach(twin a b)
  stoker_add_own_plugin(polite_${twin} SOURCES polite.cpp OUTPUT ${working})
  stoker_add_own_plugin(rogue_${twin} SOURCES rogue/rogue.cpp LIBRARIES PkgConfig::openblas OUTPUT ${working})
  target_compile_definitions(plugin_polite_${twin} PRIVATE NAME="polite_${twin}")
  target_compile_definitions(plugin_rogue_${twin} PRIVATE NAME="rogue_${twin}")
endforeach()

add_executable(without_ptrace without_ptrace.c)
set_target_properties(without_ptrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

foreach(defect wrong_abi crash_on_load missing_symbol patches_fork)
  string(TOUPPER ${defect} macro)
  add_library(plugin_${defect} MODULE defective.c)
  target_compile_definitions(plugin_${defect} PRIVATE ${macro})
  target_link_libraries(plugin_${defect} PRIVATE stoker_abi)
  set_target_properties(plugin_${defect} PROPERTIES
    PREFIX "" OUTPUT_NAME ${defect} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/defective_plugins)
endforeach()

add_library(file_faults MODULE file_faults.c)
set_target_properties(file_faults PROPERTIES
  PREFIX "" C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Three that ship, as a machine without their libraries builds them.
set(bare ${PROJECT_BINARY_DIR}/tests/bare_plugins)
foreach(name audio image_folder log_mel)
  add_library(bare_${name} MODULE $<TARGET_OBJECTS:plugin_${name}>)
  target_link_libraries(bare_${name} PRIVATE media_parts no_image_parts no_sound_parts no_spectrum_parts)
  set_target_properties(bare_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${bare})
endforeach()

# So that the compiler's warnings and the linter see what `stoker new` hands out.
file(GLOB templates CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/plugins/templates/*.c ${PROJECT_SOURCE_DIR}/plugins/templates/*.cpp)
list(FILTER templates EXCLUDE REGEX "libtorch")
add_library(templates OBJECT ${templates})
set_target_properties(templates PROPERTIES UNITY_BUILD OFF)
target_link_libraries(templates PRIVATE stoker_abi)

# Each against its own release's headers, and never the present ones.
file(GLOB releases CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/abi/[0-9]*)
foreach(release IN LISTS releases)
  cmake_path(GET release FILENAME number)
  add_library(veteran_${number} MODULE ${PROJECT_SOURCE_DIR}/tests/abi/veteran.c)
  target_include_directories(veteran_${number} PRIVATE ${release})
  target_include_directories(veteran_${number} SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
  set_target_properties(veteran_${number} PROPERTIES
    PREFIX "" OUTPUT_NAME veteran LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/veterans/${number})
endforeach()
