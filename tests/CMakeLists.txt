find_package(Catch2 REQUIRED)
find_path(RAPIDCHECK_INCLUDE_DIR rapidcheck.h REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

# Test code is not worth optimising: it would take longer to compile than to run.
add_compile_options(-O0)

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(test_support SYSTEM INTERFACE ${RAPIDCHECK_INCLUDE_DIR})
target_link_libraries(test_support INTERFACE Catch2::Catch2 ${RAPIDCHECK_LIBRARY})

file(GLOB core_tests CONFIGURE_DEPENDS
  config/*.cpp data/*.cpp foundation/*.cpp host/*.cpp ipc/*.cpp rank/*.cpp storage/*.cpp supervisor/*.cpp)
add_library(core_tests OBJECT ${core_tests})
target_link_libraries(core_tests PUBLIC test_support stoker_supervisor stoker_tracking stoker_loop)

file(GLOB plugin_tests CONFIGURE_DEPENDS include/*.cpp shipped/*.cpp fuzz/*.cpp)
add_library(plugin_tests OBJECT ${plugin_tests})
target_include_directories(plugin_tests PRIVATE ${PROJECT_SOURCE_DIR}/plugins ${PROJECT_SOURCE_DIR}/plugins/transforms)
target_link_libraries(plugin_tests PUBLIC test_support media_parts resampling_parts mlp_parts clearml_parts)

add_library(test_main OBJECT support/seed.cpp)
target_link_libraries(test_main PUBLIC test_support Catch2::Catch2WithMain)

add_executable(unit_tests)
target_link_libraries(unit_tests PRIVATE test_main core_tests plugin_tests image_parts sound_parts)
add_test(NAME unit_tests COMMAND unit_tests)

# Apart, so that ThreadSanitizer needs little else built. That of GCC 12 can't cope with the address
# randomisation of newer kernels.
add_executable(race_tests races/slot_owners_race.cpp)
target_link_libraries(race_tests PRIVATE test_main stoker_ipc)
if(STOKER_SANITIZERS STREQUAL "thread")
  add_test(NAME race_tests COMMAND setarch ${CMAKE_SYSTEM_PROCESSOR} --addr-no-randomize $<TARGET_FILE:race_tests>)
else()
  add_test(NAME race_tests COMMAND race_tests)
endif()
set_tests_properties(unit_tests race_tests PROPERTIES TIMEOUT 600)

add_subdirectory(bench EXCLUDE_FROM_ALL)

if(STOKER_SANITIZERS MATCHES "fuzzer")
  add_executable(fuzzer fuzz/main.cpp fuzz/targets.cpp)
  target_link_libraries(fuzzer PRIVATE test_support media_parts image_parts sound_parts)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()

add_subdirectory(doubles)
add_subdirectory(plugins)
