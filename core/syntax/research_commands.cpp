#include "syntax/commands.hpp"

namespace stoker::syntax {
namespace {

void add_table_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--sort", arguments.sort, "A column, a metric or a key of the config")
      ->type_name("KEY");
  command.add_flag("--reverse", arguments.reverse, "The largest first");
  command.add_flag("--csv", arguments.csv, "Print CSV, with a row a run")
      ->excludes(command.add_flag("--json", arguments.json, "Print JSON"));
}

void add_listing_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& ls =
      *app.add_subcommand("ls", "List runs, with their state, progress and best metric")
           ->footer(
               "The oldest comes first; `--sort best` puts the best first. A metric's name stands "
               "for its\nlatest value.\n"
               "Example: stoker ls --where state=completed --where 'model.lr<0.01' --sort best");
  ls.add_option("FOLDER", arguments.folders, "Where to look, a few levels deep; by default runs/");
  ls.add_option("--where", arguments.where, "A condition, with = != < <= > >= or ~ (contains)")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  ls.add_option("--show", arguments.show, "Further columns")
      ->type_name("KEY,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  add_table_options(ls, arguments);

  CLI::App& compare =
      *app.add_subcommand("compare", "Show the settings in which runs differ, beside their results")
           ->footer(
               "Differences in code, data and libraries are shown too.\n"
               "Example: stoker compare runs/longer runs/wider");
  compare.add_option("RUN", arguments.folders, "Runs' folders, or folders that hold runs")
      ->required();
  add_table_options(compare, arguments);

  add_folder_command(app, arguments, "logs", "Print a run's messages, and what its plugins printed",
                     "It works from any machine that shares the folder.")
      .add_flag("-f,--follow", arguments.follow, "Go on printing until the run ends");
}

}  // namespace

void add_research_commands(CLI::App& app, Arguments& arguments) {
  add_listing_commands(app, arguments);
}

}  // namespace stoker::syntax
