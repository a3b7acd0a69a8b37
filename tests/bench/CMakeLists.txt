# Only scripts/bench builds these, as the target `benchmarks`.
add_compile_options(-O2)
add_executable(gather gather.cpp)
target_link_libraries(gather PRIVATE Threads::Threads)
add_executable(bare_mlp bare_mlp.cpp)
target_include_directories(bare_mlp PRIVATE ${PROJECT_SOURCE_DIR}/plugins)
target_link_libraries(bare_mlp PRIVATE mlp_parts)
stoker_add_own_plugin(empty SOURCES empty_model.cpp OUTPUT ${CMAKE_CURRENT_BINARY_DIR})

add_custom_target(benchmarks)
add_dependencies(benchmarks product gather bare_mlp plugin_empty plugin_logger plugin_scripted_data plugin_scripted_model)
