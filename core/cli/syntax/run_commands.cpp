#include "cli/syntax/commands.hpp"

namespace stoker::syntax {
namespace {

constexpr const char* exit_statuses =
    "Exit status: 0 completed; 1 failed; 2 bad usage, config or input, found before the first "
    "step;\n"
    "128+N stopped by signal N, with its training saved, unless it is a script that Stoker can't "
    "resume.";

void add_data_moved(CLI::App& command, Arguments& arguments) {
  command.add_flag("--data-moved", arguments.data_moved,
                   "Let a Python dataset's arguments differ from the checkpoint's");
}

void add_debugging(CLI::App& command, Arguments& arguments) {
  command.add_flag("--debug", arguments.debug,
                   "Turn off the watchdog, loaders and restarts, and give rank 0 the terminal");
  command
      .add_option("--debugger", arguments.debugger,
                  "Start rank 0 under this command, such as 'gdb --args'; implies --debug")
      ->type_name("COMMAND");
}

void add_destination(CLI::App& command, Arguments& arguments) {
  CLI::Option* out =
      add_out(command, arguments, "DIR", "The run's folder; by default a new one under runs/");
  command
      .add_flag("--resume", arguments.resume,
                "Continue the run in --out, or start it if there is none")
      ->needs(out);
}

}  // namespace

void add_run_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& run = add_config_command(
      app, arguments, "run", "Train a model from a config",
      std::string("Ctrl-C saves and stops; a second one ends the run at once.\n"
                  "Example: stoker run example:fashion_mlp train.epochs=10 --out runs/longer\n\n") +
          exit_statuses);
  add_destination(run, arguments);
  add_data_moved(run, arguments);
  run.add_option("--code", arguments.code,
                 "Run the code in this archive, such as a run's code.tar, not the current files")
      ->type_name("FILE");
  add_debugging(run, arguments);

  CLI::App& exec =
      *app.add_subcommand("exec", "Supervise a training script, whose command follows `--`")
           ->footer(std::string(
                        "It takes the place of torchrun, and the script needs no change.\n"
                        "Example: stoker exec runtime.ranks=8 -- python train.py --lr 3e-4\n\n") +
                    exit_statuses);
  add_overrides(exec, arguments);
  add_destination(exec, arguments);
  add_debugging(exec, arguments);

  CLI::App& resume = add_folder_command(
      app, arguments, "resume", "Continue a run from its newest valid checkpoint",
      std::string("Overrides that would not fit the checkpoint are refused.\n"
                  "Example: stoker resume runs/longer train.epochs=20\n\n") +
          exit_statuses);
  add_overrides(resume, arguments);
  add_data_moved(resume, arguments);
  add_debugging(resume, arguments);

  add_config_command(app, arguments, "check",
                     "Check a config and its data without training, and print the resolved config",
                     "Exits with 2, listing every problem, if the config would not run.")
      .add_flag("--online", arguments.online,
                "Also test the trackers' servers, credentials and uploads");

  add_folder_command(
      app, arguments, "status", "Show a run's state, progress and processes",
      "The state is running, completed, stopped or failed. A run that was killed counts as failed.")
      .add_flag("--json", arguments.json, "Print one JSON object");

  add_folder_command(
      app, arguments, "metrics", "Print a run's metrics as rows of step, name and value",
      "Values are at full precision. Steps that were redone after a restart appear once.\n"
      "Example: stoker metrics runs/longer | grep valid/accuracy")
      .add_option("--format", arguments.format, "csv (the default) or jsonl")
      ->check(CLI::IsMember({"csv", "jsonl"}));

  add_folder_command(
      app, arguments, "stop", "Make a run save and stop, and wait until it has stopped",
      "The run exits as after SIGTERM. It works from any machine that shares the folder,\n"
      "for the run's owner alone. Exits with 1 if the run has failed.");

  add_folder_command(
      app, arguments, "stacks", "Print the stack of every thread of a live run",
      "The run goes on. It works from any machine that shares the folder, for the run's\n"
      "owner alone, and needs no debugger.");

  add_overrides(add_folder_command(
                    app, arguments, "sync", "Deliver what a run's trackers have not yet received",
                    "It needs only the folder, so it works on another machine too. Overrides may "
                    "add a tracker.\n"
                    "Exits with 1 if something is still missing.\n"
                    "Example: stoker sync runs/longer trackers.mlflow.uri=http://127.0.0.1:5000"),
                arguments);

  CLI::App& clone =
      *app.add_subcommand("clone", "Run a cloned ClearML task")
           ->footer(
               "It is the entry point of every ClearML task, and clearml-agent starts it.\n"
               "The run's folder is made under STOKER_CLONES, or else under ~/stoker-clones.");
  clone.add_option("TRACKER", arguments.target, "The tracker whose agent has started this command")
      ->required()
      ->check(CLI::IsMember({"clearml"}));
  clone.add_option("--python", arguments.python, "The interpreter that the agent has prepared")
      ->type_name("FILE");

  add_config_command(app, arguments, "bench",
                     "Measure how fast the training data is delivered, without a model",
                     "After one epoch of warm-up, it reads whole epochs for at least a second.\n"
                     "Example: stoker bench example:fashion_mlp data.workers=2")
      .add_flag("--json", arguments.json, "Print one JSON object");
}

void add_machine_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& submit =
      add_config_command(app, arguments, "submit", "Check a config, and run it as a Slurm job",
                         "The config's [slurm] table says which resources to request. Before the "
                         "time limit, the run\n"
                         "saves and the job is requeued. A run that fails is not requeued.\n"
                         "Example: stoker submit example:fashion_mlp slurm.nodes=2 slurm.time=4h");
  add_destination(submit, arguments);
  add_data_moved(submit, arguments);
  submit.add_flag("--dry-run", arguments.dry_run, "Print the batch script, and change nothing");

  CLI::App& doctor =
      *app.add_subcommand("doctor", "Show what this machine has, and test its GPUs and collectives")
           ->footer("Exits with 1 if a test fails.");
  doctor
      .add_option("--device", arguments.device,
                  "The device to test besides the CPU; by default the GPUs, if there are any")
      ->check(CLI::IsMember({"auto", "cpu", "cuda", "simulated"}));
  doctor.add_flag("--json", arguments.json, "Print one JSON object");
}

}  // namespace stoker::syntax
