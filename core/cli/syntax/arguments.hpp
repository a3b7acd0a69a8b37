#pragma once

#include <optional>
#include <string>
#include <vector>

#include "foundation/base/value.hpp"

namespace stoker::syntax {

struct Arguments {
  std::string command;
  std::string target;  // the config, the run's folder or a name
  std::vector<std::string> overrides;
  std::vector<std::string> script;  // the command of `exec`
  std::string out;
  bool resume = false;
  bool data_moved = false;
  std::string code;
  std::string python;
  bool debug = false;
  std::string debugger;
  bool online = false;
  bool json = false;
  std::string format = "csv";
  std::vector<std::string> plugin_path;
  bool markdown = false;
  bool dry_run = false;
  std::string device = "auto";
  std::string kind;
  std::string language = "cpp";
  std::vector<std::string> words;  // the whole command line, or the words to complete
  std::vector<std::string> folders;
  std::string sort;
  bool reverse = false;
  std::vector<std::string> where;
  std::vector<std::string> show;
  bool csv = false;
  bool follow = false;
  std::string checkpoint;
  std::vector<std::string> sets;
  bool force = false;
  bool slurm = false;
  bool mixed_precision = false;

  // Set if there is nothing left to do: help was printed, or the words were wrong.
  std::optional<int> exit_status;
};

// `words` must not include the program's name.
Arguments parse_arguments(std::vector<std::string> words);

// Returns a tree of {commands, flags, positionals}, each by name. An argument that takes a value
// has the list of its choices, which may be empty, and a plain flag has null.
Value describe_commands();

}  // namespace stoker::syntax
