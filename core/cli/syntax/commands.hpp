// Helpers that declare commands. This layer is one translation unit, so CLI11 is compiled once.
#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "cli/syntax/arguments.hpp"

namespace stoker::syntax {

void add_overrides(CLI::App& command, Arguments& arguments);
CLI::Option* add_out(CLI::App& command, Arguments& arguments, const char* type,
                     const char* description);
CLI::App& add_config_command(CLI::App& app, Arguments& arguments, const char* name,
                             const char* description, const std::string& footer);
CLI::App& add_folder_command(CLI::App& app, Arguments& arguments, const char* name,
                             const char* description, const std::string& footer);

void add_run_commands(CLI::App& app, Arguments& arguments);
void add_research_commands(CLI::App& app, Arguments& arguments);
void add_machine_commands(CLI::App& app, Arguments& arguments);
void add_author_commands(CLI::App& app, Arguments& arguments);
void add_install_commands(CLI::App& app, Arguments& arguments);

}  // namespace stoker::syntax
