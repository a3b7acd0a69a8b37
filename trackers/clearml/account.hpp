#pragma once

#include <stoker/plugin.hpp>
#include <string>

namespace clearml {

// Returns CLEARML_NAME, or else TRAINS_NAME.
std::string clearml_variable(const std::string& name);

// Says whether `stoker clone` has started this process.
bool is_under_agent();

// Each setting comes from the config, or else from ClearML's variables, or else from clearml.conf.
struct Account {
  // Throws if no server is named. There is no default, so data never goes to a cloud by accident.
  explicit Account(const stoker::Options& options);

  std::string api_server;
  std::string files_server;
  std::string web_server;
  std::string access_key;
  std::string secret_key;
  std::string token;
  std::string ca_bundle;
  bool skips_verification = false;
};

}  // namespace clearml
