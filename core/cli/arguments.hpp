#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stoker::cli {

struct Arguments {
  std::string command;
  std::string target;  // the config, the run's folder or the plugin's name
  std::vector<std::string> overrides;
  std::string out;
  bool resume = false;
  bool debug = false;
  std::string debugger;
  bool online = false;
  bool json = false;
  std::string format = "csv";
  std::vector<std::string> plugin_path;
  bool markdown = false;
  bool dry_run = false;
  std::string device = "auto";

  // Set if there is nothing left to do: help was printed, or the words were wrong.
  std::optional<int> exit_status;
};

// Without the program's name.
Arguments parse_arguments(std::vector<std::string> words);

}  // namespace stoker::cli
