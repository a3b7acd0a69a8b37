add_library(stoker_abi INTERFACE)
add_library(stoker::plugin ALIAS stoker_abi)
target_include_directories(stoker_abi INTERFACE include)
target_include_directories(stoker_abi SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})

stoker_add_layer(base LIBRARIES nlohmann_json::nlohmann_json PkgConfig::xxhash)
target_link_libraries(stoker_base PUBLIC fmt::fmt Threads::Threads)
target_compile_definitions(stoker_base PRIVATE STOKER_VERSION="${PROJECT_VERSION}")

# It may be preloaded into any program, so it uses nothing but libc, and no sanitizer.
stoker_add_layer(guard SHARED LIBRARIES ${CMAKE_DL_LIBS})
stoker_ship(stoker_guard lib/stoker)
target_compile_options(stoker_guard PRIVATE -fno-exceptions -fno-rtti -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)
target_link_options(stoker_guard PRIVATE -fno-sanitize=all -nodefaultlibs -Wl,-z,defs,-z,now)
target_link_libraries(stoker_guard PRIVATE c gcc)

stoker_add_layer(os USES base)
stoker_add_layer(config USES os LIBRARIES tomlplusplus::tomlplusplus PkgConfig::icu)
stoker_add_layer(journal USES os)
stoker_add_layer(checkpoint USES os abi)
stoker_add_layer(outputs USES os abi)
stoker_add_layer(link USES os)
stoker_show_headers(http)
stoker_add_module(http http SOURCES http/client.cpp LIBRARIES stoker_abi CURL::libcurl)
target_include_directories(module_http PRIVATE ${PROJECT_BINARY_DIR}/layers/http)
stoker_add_layer(device USES link abi)
stoker_add_layer(collective USES device)
stoker_add_layer(plugin USES config checkpoint link guard abi LIBRARIES PkgConfig::deflate Boost::headers ${CMAKE_DL_LIBS})
target_include_directories(stoker_plugin PRIVATE ${PROJECT_BINARY_DIR}/layers/http)
target_compile_definitions(stoker_plugin PRIVATE BOOST_DLL_USE_STD_FS)
stoker_add_layer(data USES plugin device)
stoker_add_layer(track USES plugin journal)
stoker_add_layer(contract USES data track)
stoker_add_layer(probe USES contract collective)
stoker_add_layer(train USES data checkpoint collective outputs)
stoker_add_layer(cluster USES journal link)
stoker_add_layer(supervisor USES config cluster)
stoker_add_layer(examiner USES link LIBRARIES PkgConfig::dw)
stoker_add_layer(conformance USES collective)
stoker_add_layer(roles USES conformance probe train)
stoker_add_layer(review USES journal checkpoint)
stoker_add_layer(report USES journal)
include(${PROJECT_SOURCE_DIR}/scripts/cmake/embed.cmake)
find_file(STOKER_DYGRAPHS dygraph.min.js PATHS /usr/share/javascript/dygraphs DOC "The report's chart library")
if(STOKER_DYGRAPHS)
  stoker_embed_text(stoker_report report_library "${STOKER_DYGRAPHS}")
else()
  message(STATUS "Without dygraph.min.js (STOKER_DYGRAPHS), there is no `stoker report`")
  stoker_embed_text(stoker_report report_library)
endif()
stoker_embed_text(stoker_report report_styles report/page/style.css)
stoker_embed_text(stoker_report report_body report/page/body.html)
stoker_embed_text(stoker_report report_scripts report/page/elements.js report/page/chart.js report/page/sections.js)
stoker_add_layer(sweep USES config review abi)
stoker_add_layer(syntax USES base LIBRARIES CLI11::CLI11)
stoker_add_layer(cli USES roles supervisor sweep report syntax)

# Modules take only headers from the layers.
set(headers ${PROJECT_BINARY_DIR}/layers/base ${PROJECT_BINARY_DIR}/layers/link ${PROJECT_BINARY_DIR}/layers/device
  ${PROJECT_BINARY_DIR}/layers/collective)
add_library(stoker_backends INTERFACE)
target_include_directories(stoker_backends INTERFACE ${headers})
target_link_libraries(stoker_backends INTERFACE stoker_abi)

stoker_add_module(gloo gloo SOURCES collective/gloo/mesh.cpp LIBRARIES stoker_backends gloo)
if(STOKER_HAS_CUDA)
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/normalise.fatbin)
  stoker_compile_cuda(normalise.fatbin device/cuda/normalise.cu --fatbin)
  set_source_files_properties(device/cuda/kernels.cpp PROPERTIES
    OBJECT_DEPENDS ${fatbin} COMPILE_DEFINITIONS STOKER_FATBIN="${fatbin}" SKIP_UNITY_BUILD_INCLUSION ON)
  stoker_add_module(cuda cuda NVIDIA SOURCES device/cuda/driver.cpp device/cuda/kernels.cpp device/cuda/monitor.cpp
    LIBRARIES stoker_backends CUDA::cuda_driver ${CMAKE_DL_LIBS})
  # It is linked against the toolkit's stub of the driver, which must never be found at run time.
  set_target_properties(module_cuda PROPERTIES SKIP_BUILD_RPATH ON INSTALL_RPATH_USE_LINK_PATH OFF)
endif()
if(STOKER_HAS_NCCL)
  stoker_add_module(nccl nccl NVIDIA SOURCES collective/nccl/fabric.cpp LIBRARIES stoker_backends CUDA::toolkit ${NCCL_LIBRARY})
  target_include_directories(module_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
endif()

# Optimising CLI11 would take longer than any other file, to save microseconds.
target_compile_options(stoker_syntax PRIVATE -O0)

# No step or batch passes through these, and they compile a third sooner so.
foreach(layer cli cluster config conformance contract examiner probe sweep)
  target_compile_options(stoker_${layer} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

add_executable(stoker cli/main.cpp)
# Of a template's copies the linker keeps the first, which must not be an unoptimised one.
foreach(layer base link journal data train supervisor)
  target_sources(stoker PRIVATE $<TARGET_OBJECTS:stoker_${layer}>)
endforeach()
target_link_libraries(stoker PRIVATE stoker_cli)
stoker_ship(stoker bin)

# The same roles as a library, for an interpreter to load.
stoker_add_module(host host SOURCES roles/main.cpp LIBRARIES stoker_roles)
target_link_options(module_host PRIVATE "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/roles/exports.map")

add_executable(examiner examiner/main.cpp)
target_link_libraries(examiner PRIVATE stoker_examiner)
stoker_ship(examiner lib/stoker)

add_dependencies(stoker examiner module_http module_gloo)
