# They mostly wait for servers and disks, so more optimising would only cost compile time.
add_compile_options($<$<CONFIG:Release>:-O1>)

add_library(tracker_common INTERFACE)
target_include_directories(tracker_common INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tracker_common INTERFACE stoker_abi fmt::fmt)

add_library(clearml_parts STATIC clearml/hocon.cpp clearml/account.cpp clearml/session.cpp
  clearml/task.cpp clearml/cloning.cpp clearml/outputs.cpp)
target_link_libraries(clearml_parts PUBLIC tracker_common nlohmann_json::nlohmann_json OpenSSL::Crypto)
stoker_add_own_plugin(clearml SOURCES clearml/clearml.cpp LIBRARIES clearml_parts)

stoker_add_own_plugin(mlflow SOURCES mlflow/server.cpp mlflow/mlflow.cpp LIBRARIES tracker_common nlohmann_json::nlohmann_json)
stoker_add_own_plugin(tensorboard SOURCES tensorboard/event_file.cpp tensorboard/tensorboard.cpp LIBRARIES tracker_common Boost::headers)
stoker_add_own_plugin(webhook SOURCES webhook/webhook.cpp LIBRARIES tracker_common nlohmann_json::nlohmann_json)
