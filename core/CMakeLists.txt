add_library(stoker_abi INTERFACE)
add_library(stoker::plugin ALIAS stoker_abi)
target_include_directories(stoker_abi INTERFACE include)
target_include_directories(stoker_abi SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})

stoker_add_layer(base foundation/base LIBRARIES nlohmann_json::nlohmann_json PkgConfig::xxhash)
target_link_libraries(stoker_base PUBLIC fmt::fmt)
target_compile_definitions(stoker_base PRIVATE STOKER_VERSION="${PROJECT_VERSION}")

# It may be preloaded into any program, so it uses nothing but libc, and no sanitizer.
stoker_add_layer(guard guard SHARED)
stoker_ship(stoker_guard lib/stoker)
target_compile_options(stoker_guard PRIVATE -fno-exceptions -fno-rtti -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)
target_link_options(stoker_guard PRIVATE -fno-sanitize=all -nodefaultlibs -Wl,-z,defs,-z,now)
target_link_libraries(stoker_guard PRIVATE c gcc)

stoker_add_layer(os foundation/os USES base)
stoker_add_layer(printing foundation/printing USES os)
stoker_show_headers(http foundation/http)
stoker_add_module(http http SOURCES foundation/http/client.cpp LIBRARIES stoker_abi CURL::libcurl)
target_include_directories(module_http PRIVATE ${PROJECT_BINARY_DIR}/layers/http)

stoker_add_layer(config config USES os LIBRARIES tomlplusplus::tomlplusplus PkgConfig::icu)

stoker_add_layer(journal storage/journal USES os)
stoker_add_layer(checkpoint storage/checkpoint USES os abi)
stoker_add_layer(outputs storage/outputs USES os abi)
stoker_add_layer(review storage/review storage/sweep USES journal checkpoint config printing)

stoker_add_layer(ipc ipc USES os abi)

# It is preloaded into scripts as the guard is, and takes only inline code from the layers.
stoker_add_layer(agent agent SHARED USES guard abi)
stoker_ship(stoker_agent lib/stoker)
foreach(layer base os ipc)
  target_include_directories(stoker_agent PRIVATE ${PROJECT_BINARY_DIR}/layers/${layer})
endforeach()
target_compile_options(stoker_agent PRIVATE -fno-exceptions -fno-rtti -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)
target_link_options(stoker_agent PRIVATE -fno-sanitize=all -nodefaultlibs -Wl,-z,defs,-z,now)
target_link_libraries(stoker_agent PRIVATE c gcc)

stoker_add_layer(plugin host/plugin USES config checkpoint ipc guard abi LIBRARIES PkgConfig::png Boost::headers)
target_include_directories(stoker_plugin PRIVATE ${PROJECT_BINARY_DIR}/layers/http)
target_compile_definitions(stoker_plugin PRIVATE BOOST_DLL_USE_STD_FS)
stoker_add_layer(tracking host/tracking USES plugin journal)

stoker_add_layer(data data/order data/pipeline data/ring USES plugin)

stoker_add_layer(device rank/device USES ipc abi)
stoker_add_layer(collective rank/collective USES device)
stoker_add_layer(runtime rank/runtime USES data collective)
stoker_add_layer(loop rank/loop USES runtime outputs)

stoker_add_layer(cluster supervisor/cluster USES journal ipc)
stoker_add_layer(examiner supervisor/examiner USES ipc LIBRARIES PkgConfig::dw)
stoker_add_layer(supervisor supervisor/loop supervisor/nodes supervisor/output supervisor/policy supervisor/processes
  supervisor/script supervisor/watching USES config cluster checkpoint)

stoker_add_layer(probe launch/probe USES data tracking collective)
stoker_add_layer(launch launch/preflight launch/run USES probe supervisor review)

stoker_add_layer(sweep tools/sweep USES launch)
stoker_add_layer(tune tools/tune USES launch)
stoker_add_layer(doctor tools/doctor USES collective)
stoker_add_layer(plugin_checks tools/plugin_test/checks USES loop tracking)
stoker_add_layer(plugin_test tools/plugin_test/driver USES plugin_checks launch)
stoker_add_layer(report tools/report USES journal)
include(${PROJECT_SOURCE_DIR}/scripts/cmake/embed.cmake)
find_file(STOKER_DYGRAPHS dygraph.min.js PATHS /usr/share/javascript/dygraphs DOC "The report's chart library")
if(STOKER_DYGRAPHS)
  stoker_embed_text(stoker_report report_library "${STOKER_DYGRAPHS}")
else()
  message(STATUS "Without dygraph.min.js (STOKER_DYGRAPHS), there is no `stoker report`")
  stoker_embed_text(stoker_report report_library)
endif()
stoker_embed_text(stoker_report report_styles tools/report/page/style.css)
stoker_embed_text(stoker_report report_body tools/report/page/body.html)
stoker_embed_text(stoker_report report_scripts tools/report/page/elements.js tools/report/page/chart.js tools/report/page/sections.js)

stoker_add_layer(roles cli/roles USES doctor plugin_checks probe)
stoker_add_layer(syntax cli/syntax USES base LIBRARIES CLI11::CLI11)
stoker_add_layer(cli cli/commands USES roles sweep tune plugin_test report syntax)

# Modules take only headers from the layers.
set(headers ${PROJECT_BINARY_DIR}/layers/base ${PROJECT_BINARY_DIR}/layers/ipc ${PROJECT_BINARY_DIR}/layers/device
  ${PROJECT_BINARY_DIR}/layers/collective)
add_library(stoker_backends INTERFACE)
target_include_directories(stoker_backends INTERFACE ${headers})
target_link_libraries(stoker_backends INTERFACE stoker_abi)

stoker_add_module(gloo gloo SOURCES rank/collective/gloo/mesh.cpp LIBRARIES stoker_backends gloo)
if(STOKER_HAS_CUDA)
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/normalise.fatbin)
  stoker_compile_cuda(normalise.fatbin rank/device/cuda/normalise.cu --fatbin)
  set_source_files_properties(rank/device/cuda/kernels.cpp PROPERTIES
    OBJECT_DEPENDS ${fatbin} COMPILE_DEFINITIONS STOKER_FATBIN="${fatbin}" SKIP_UNITY_BUILD_INCLUSION ON)
  stoker_add_module(cuda cuda NVIDIA SOURCES rank/device/cuda/driver.cpp rank/device/cuda/kernels.cpp rank/device/cuda/monitor.cpp
    LIBRARIES stoker_backends CUDA::cuda_driver)
  # It is linked against the toolkit's stub of the driver, which must never be found at run time.
  set_target_properties(module_cuda PROPERTIES SKIP_BUILD_RPATH ON INSTALL_RPATH_USE_LINK_PATH OFF)
endif()
if(STOKER_HAS_NCCL)
  stoker_add_module(nccl nccl NVIDIA SOURCES rank/collective/nccl/fabric.cpp LIBRARIES stoker_backends CUDA::toolkit ${NCCL_LIBRARY})
  target_include_directories(module_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
endif()

# Optimising CLI11 would take longer than any other file, to save microseconds.
target_compile_options(stoker_syntax PRIVATE -O0)

# No step or batch passes through these, and they compile a third sooner so.
foreach(layer cli cluster config doctor examiner launch plugin_checks plugin_test probe sweep tune)
  target_compile_options(stoker_${layer} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

add_executable(stoker cli/commands/main.cpp)
# Of a template's copies the linker keeps the first, which must not be an unoptimised one.
foreach(layer base ipc journal data runtime loop supervisor)
  target_sources(stoker PRIVATE $<TARGET_OBJECTS:stoker_${layer}>)
endforeach()
target_link_libraries(stoker PRIVATE stoker_cli)
stoker_ship(stoker bin)

# The same roles as a library, for an interpreter to load.
stoker_add_module(host host SOURCES cli/roles/main.cpp LIBRARIES stoker_roles)
target_link_options(module_host PRIVATE "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cli/roles/exports.map")

# A script's ranks load this, which must not bring along the libraries of the whole host.
stoker_add_module(script_store script_store LIBRARIES stoker_checkpoint
  SOURCES host/script/store.cpp host/plugin/checkpoint_reader.cpp host/plugin/errors.cpp host/plugin/snapshot_writer.cpp)
target_include_directories(module_script_store PRIVATE ${PROJECT_BINARY_DIR}/layers/plugin)
target_link_options(module_script_store PRIVATE "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/host/script/exports.map")

add_executable(examiner supervisor/examiner/main.cpp)
target_link_libraries(examiner PRIVATE stoker_examiner)
stoker_ship(examiner lib/stoker)

add_dependencies(stoker examiner stoker_agent module_http module_gloo)
