add_library(stoker_abi INTERFACE)
target_include_directories(stoker_abi INTERFACE include)
target_include_directories(stoker_abi SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})

stoker_add_layer(base LIBRARIES nlohmann_json::nlohmann_json PkgConfig::xxhash)
target_link_libraries(stoker_base PUBLIC fmt::fmt Threads::Threads)
target_compile_definitions(stoker_base PRIVATE STOKER_VERSION="${PROJECT_VERSION}")

# It may be preloaded into any program, so it uses nothing but libc, and no sanitizer.
stoker_add_layer(guard SHARED LIBRARIES ${CMAKE_DL_LIBS})
set_target_properties(stoker_guard PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stoker)
target_compile_options(stoker_guard PRIVATE -fno-exceptions -fno-rtti -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)
target_link_options(stoker_guard PRIVATE -fno-sanitize=all -nodefaultlibs -Wl,-z,defs,-z,now)
target_link_libraries(stoker_guard PRIVATE c gcc)

stoker_add_layer(os USES base)
stoker_add_layer(config USES os LIBRARIES tomlplusplus::tomlplusplus)
stoker_add_layer(journal USES os)
stoker_add_layer(checkpoint USES os abi)
stoker_add_layer(link USES os)
stoker_add_layer(http MODULE USES abi LIBRARIES CURL::libcurl)
set_target_properties(stoker_http PROPERTIES PREFIX "" OUTPUT_NAME http LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stoker)
stoker_add_layer(plugin USES config link guard abi LIBRARIES PkgConfig::deflate Boost::headers ${CMAKE_DL_LIBS})
target_include_directories(stoker_plugin PRIVATE ${PROJECT_BINARY_DIR}/layers/http)
target_compile_definitions(stoker_plugin PRIVATE BOOST_DLL_USE_STD_FS)
stoker_add_layer(data USES plugin)
stoker_add_layer(track USES plugin journal)
stoker_add_layer(probe USES data track)
stoker_add_layer(train USES data checkpoint)
stoker_add_layer(supervisor USES config journal link)
stoker_add_layer(examiner USES link LIBRARIES PkgConfig::dw)
stoker_add_layer(cli USES probe train supervisor LIBRARIES CLI11::CLI11)

# Optimising CLI11 would take longer than any other file, to save microseconds.
set_source_files_properties(cli/arguments.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)

add_executable(stoker cli/main.cpp)
target_link_libraries(stoker PRIVATE stoker_cli)
set_target_properties(stoker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_executable(examiner examiner/main.cpp)
target_link_libraries(examiner PRIVATE stoker_examiner)
set_target_properties(examiner PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stoker)

add_dependencies(stoker examiner stoker_http)
add_dependencies(product stoker)
