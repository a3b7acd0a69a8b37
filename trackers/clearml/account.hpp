#pragma once

#include <stoker/plugin.hpp>
#include <string>

namespace clearml {

// From the config, else from ClearML's variables, else from clearml.conf.
struct Account {
  // Throws if no server is named: there is no default, least of all somebody's cloud.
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
