#include "cli/syntax/commands.hpp"

namespace stoker::syntax {
namespace {

void add_table_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--sort", arguments.sort, "Sort by this column, metric or config key")
      ->type_name("KEY");
  command.add_flag("--reverse", arguments.reverse, "Reverse the order");
  command.add_flag("--csv", arguments.csv, "Print CSV, with one row for each run")
      ->excludes(command.add_flag("--json", arguments.json, "Print JSON"));
}

void add_listing_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& ls = *app.add_subcommand("ls", "List runs, with their state, progress and best metric")
                      ->footer(
                          "The oldest run comes first, and `--sort best` puts the best run "
                          "first. A metric's name stands\n"
                          "for its latest value.\n"
                          "Example: stoker ls --where state=completed --where 'model.lr<0.01' "
                          "--sort best");
  ls.add_option("FOLDER", arguments.folders, "Where to look, a few levels deep; by default runs/");
  ls.add_option("--where", arguments.where,
                "List only runs that match; use = != < <= > >= or ~ (contains)")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  ls.add_option("--show", arguments.show, "Extra columns to show, such as metrics or config keys")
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

  CLI::App& report =
      *app.add_subcommand("report", "Write one HTML page of runs' curves, times and incidents")
           ->footer(
               "The page works offline, and the runs may be live.\nExample: stoker report "
               "runs/longer runs/wider --out both.html");
  report.add_option("RUN", arguments.folders, "Runs' folders, or folders that hold runs")
      ->required();
  add_out(report, arguments, "FILE",
          "The output file, by default report.html; an earlier report is replaced");
  report.add_flag("--force", arguments.force, "Replace the output file even if it is not a report");

  add_folder_command(app, arguments, "logs", "Print a run's messages, and what its plugins printed",
                     "It works from any machine that shares the folder.")
      .add_flag("-f,--follow", arguments.follow, "Go on printing until the run ends");
}

void add_sweep_command(CLI::App& app, Arguments& arguments) {
  CLI::App& sweep =
      add_config_command(app, arguments, "sweep", "Try many settings side by side, and rank them",
                         "The settings come from the config's [sweep] table, and from overrides "
                         "with commas. If CONFIG\n"
                         "is a sweep's folder, the command prints the ranking so far, or "
                         "continues with --resume.\n"
                         "Example: stoker sweep mlp.toml model.lr=0.01,0.001 sweep.repeats=3");
  add_out(sweep, arguments, "DIR", "The sweep's folder; by default a new one under runs/");
  sweep.add_flag("--resume", arguments.resume, "Run the trials that have not completed");
  sweep.add_flag("--slurm", arguments.slurm, "Submit the trials as a Slurm array");
  sweep.add_flag("--dry-run", arguments.dry_run,
                 "Only check and list the trials; with --slurm, print the batch script");
  sweep.add_flag("--csv", arguments.csv, "Print the ranking as CSV")
      ->excludes(sweep.add_flag("--json", arguments.json, "Print the ranking as JSON"));
}

void add_tune_command(CLI::App& app, Arguments& arguments) {
  CLI::App& tune =
      add_config_command(app, arguments, "tune",
                         "Measure settings on this machine, and write a config with the fastest",
                         "Each trial trains for a few seconds, and its training is thrown away.\n"
                         "Example: stoker tune cnn.toml --out fast.toml");
  add_out(tune, arguments, "FILE", "The new config, which extends CONFIG");
  tune.get_option("--out")->required();
  tune.add_flag("--mixed-precision", arguments.mixed_precision, "Try bf16-mixed too");
  tune.add_flag("--force", arguments.force, "Replace the file if it exists");
}

CLI::App& add_checkpoint_command(CLI::App& app, Arguments& arguments, const char* name,
                                 const char* description, const std::string& footer) {
  CLI::App& command = add_folder_command(app, arguments, name, description, footer);
  add_overrides(command, arguments);
  command
      .add_option("--checkpoint", arguments.checkpoint,
                  "The checkpoint to use; by default the best, or else the last")
      ->type_name("best|last|STEP");
  return command;
}

CLI::App& add_evaluating_command(CLI::App& app, Arguments& arguments, const char* name,
                                 const char* description, const std::string& footer) {
  CLI::App& command = add_checkpoint_command(app, arguments, name, description, footer);
  command
      .add_option("--set", arguments.sets,
                  "The evaluation set; by default the sets that overrides change, or else all")
      ->type_name("NAME")
      ->allow_extra_args(false);
  return command;
}

void add_checkpoint_commands(CLI::App& app, Arguments& arguments) {
  add_evaluating_command(app, arguments, "eval",
                         "Evaluate a run's checkpoint, on the run's own data or on other data",
                         "The run's folder is only read, so the run may be live.\n"
                         "Example: stoker eval runs/try --checkpoint last data.valid.path=test.csv")
      .add_flag("--json", arguments.json, "Print JSON");
  CLI::App& predict =
      add_evaluating_command(app, arguments, "predict",
                             "Write a checkpoint's predictions for a dataset, in the dataset's "
                             "order",
                             "The dataset needs no labels. FILE.npy holds the first output, and "
                             "each further output goes\n"
                             "to FILE.NAME.npy.\n"
                             "Example: stoker predict runs/try data.valid.root=photos --out "
                             "photos.csv");
  add_out(predict, arguments, "FILE", "A .csv or .npy file; by default CSV is printed");
  predict.add_flag("--force", arguments.force, "Replace the file if it exists");
  CLI::App& exporting = add_checkpoint_command(
      app, arguments, "export", "Write a checkpoint's full weights, for use outside Stoker",
      "A module that has save_pretrained writes its own files. Other models go to "
      "model.safetensors.\n"
      "Example: stoker export runs/try --out exported");
  add_out(exporting, arguments, "FOLDER", "A new or empty folder")->required();
}

}  // namespace

void add_research_commands(CLI::App& app, Arguments& arguments) {
  add_sweep_command(app, arguments);
  add_tune_command(app, arguments);
  add_listing_commands(app, arguments);
  add_checkpoint_commands(app, arguments);
}

}  // namespace stoker::syntax
