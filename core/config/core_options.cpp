#include "config/core_options.hpp"

#include "config/data_options.hpp"

namespace stoker::config {
namespace {

using enum OptionType;

constexpr double most_steps = 1e15;

Options resumable(Options options) {
  for (Option& option : options) {
    option.resumable = true;
  }
  return options;
}

Options top_options() {
  return {
      {.name = "name",
       .type = text,
       .help = "Names the run and its folder; by default the config file's name.",
       .resumable = true},
      {.name = "group",
       .type = text,
       .help = "Marks runs that belong together, in `stoker ls` and in the trackers. A sweep sets "
               "it to its folder's name.",
       .resumable = true},
      {.name = "seed",
       .type = integer,
       .help = "Decides the data order, the initial weights and every random draw.",
       .fallback = "0",
       .minimum = 0},
      {.name = "mirror",
       .type = text,
       .help =
           "An fsspec URL, such as s3://bucket/runs/big, to which the run is copied as it goes. "
           "`run --resume` in an empty folder continues from there.",
       .resumable = true},
      {.name = "plugin_path",
       .type = path,
       .help = "Folders that hold plugins, beside the install's own and STOKER_PLUGIN_PATH.",
       .fallback = "[]",
       .list = true,
       .resumable = true},
  };
}

Options model_options() {
  return {plugin_option(true),
          {.name = "weights",
           .type = path,
           .help = "Where a new run's weights come from: a run's folder (its best checkpoint, or "
                   "else its last), a checkpoint's folder, a Hugging Face model's folder, or a "
                   "safetensors file.",
           .resumable = true}};
}

Options train_options() {
  Options options = resumable({
      {.name = "epochs",
       .type = integer,
       .help = "The run's length. Give this or `steps`; an override of one replaces the other.",
       .minimum = 1,
       .maximum = most_steps},
      {.name = "steps",
       .type = integer,
       .help = "The run's length, in updates.",
       .minimum = 1,
       .maximum = most_steps},
      {.name = "max_time",
       .type = duration,
       .help = "Saves and stops in time to have ended this long after the launch; 0 for no limit.",
       .fallback = "0s"},
      {.name = "micro_batches",
       .type = integer,
       .help =
           "Parts in which a rank runs its rows of a batch, one after the other, to save memory.",
       .fallback = "1",
       .minimum = 1,
       .maximum = 65536},
      {.name = "log_every",
       .type = integer,
       .help = "Steps over which each logged training metric is averaged.",
       .fallback = "1",
       .minimum = 1},
      {.name = "sanity_check",
       .type = boolean,
       .help = "Tries one batch of each evaluation set before step 1. It changes no result.",
       .fallback = "true"},
      {.name = "on_nonfinite",
       .type = text,
       .help = "What a NaN or infinite loss or gradient does: fails the run, or skips that update.",
       .fallback = "fail",
       .words = {"fail", "skip"}},
      {.name = "max_skipped_steps",
       .type = integer,
       .help = "Skipped updates in a row after which the run fails all the same.",
       .fallback = "10",
       .minimum = 1},
  });
  options.insert(options.begin() + 2,
                 {.name = "steps_per_epoch",
                  .type = integer,
                  .help = "Makes epochs this long, each continuing the shuffle of the one before; "
                          "by default an epoch is one pass.",
                  .minimum = 1,
                  .maximum = most_steps});
  return options;
}

Options checkpoint_options() {
  return resumable({
      {.name = "every_steps",
       .type = integer,
       .help = "Saves at each multiple of this step; 0 for never.",
       .fallback = "0",
       .minimum = 0},
      {.name = "every_time",
       .type = duration,
       .help = "Saves when the last checkpoint is this old, and before an evaluation when it is a "
               "tenth as old; 0 for never.",
       .fallback = "10m"},
      {.name = "keep_last",
       .type = integer,
       .help = "How many of the newest to keep.",
       .fallback = "3",
       .minimum = 1},
      {.name = "keep_best",
       .type = integer,
       .help = "How many of the best to keep, if `best` is set.",
       .fallback = "1",
       .minimum = 1},
      {.name = "keep_every_steps",
       .type = integer,
       .help = "Keeps the checkpoints at multiples of this step for good; 0 for none.",
       .fallback = "0",
       .minimum = 0},
      {.name = "snapshot_share",
       .type = real,
       .help = "The share of a node's free memory that snapshots may take; 0 for no snapshots.",
       .fallback = "0.25",
       .minimum = 0,
       .maximum = 0.75},
  });
}

Option mode_option() {
  return {.name = "mode",
          .type = text,
          .help = "Which end is best. It may be left out for a loss or an accuracy.",
          .words = {"min", "max"}};
}

Options best_options() {
  return resumable({
      {.name = "metric",
       .type = metric,
       .help = R"(Saves whenever this evaluation metric is among the best, as "valid/loss".)",
       .required = true},
      mode_option(),
  });
}

Option signal_option(const char* name, const char* help) {
  return {.name = name,
          .type = text,
          .help = help,
          .fallback = "stop",
          .words = {"stop", "save", "stacks"}};
}

Options runtime_options() {
  return resumable({
      {.name = "device",
       .type = text,
       .help =
           R"(Where the model runs. "auto" is a GPU if there is one that the model can use; "simulated" tests a plugin's device code without one.)",
       .fallback = "auto",
       .words = {"auto", "cpu", "cuda", "simulated"}},
      {.name = "ranks",
       .type = integer,
       .help =
           R"(Training processes, on all nodes together. "auto" is one for each visible GPU, or else for each node.)",
       .fallback = "1",
       .minimum = 1,
       .maximum = 4096,
       .words = {"auto"}},
      {.name = "network",
       .type = text,
       .help =
           R"(The interface by which several nodes talk, as "ib0"; by default any that reaches the first node.)"},
      {.name = "threads",
       .type = integer,
       .help = "Threads for each rank's model, and for its BLAS and OpenMP pools.",
       .fallback = "auto",
       .minimum = 1,
       .maximum = 1024,
       .words = {"auto"}},
      {.name = "deterministic",
       .type = boolean,
       .help = "Asks plugins for kernels that repeat bit for bit, which on a GPU an exact resume "
               "needs.",
       .fallback = "false"},
      {.name = "max_restarts",
       .type = integer,
       .help = "Restarts after a crash or hang, in a row without getting further; and "
               "replacements of one loader, in a row without a new batch.",
       .fallback = "3",
       .minimum = 0},
      {.name = "spares",
       .type = integer,
       .help =
           R"(How many Python ranks and loaders of a node have a spare, ranks first. "auto" is all, as far as memory allows.)",
       .fallback = "auto",
       .minimum = 0,
       .words = {"auto"}},
      {.name = "hang_timeout",
       .type = duration,
       .help = "How long one step or one sample may take, and a node may be silent.",
       .fallback = "10m",
       .minimum = 0.001},
      {.name = "setup_timeout",
       .type = duration,
       .help = "How long starting or saving may go without progress.",
       .fallback = "30m",
       .minimum = 0.001},
      {.name = "stop_grace",
       .type = duration,
       .help = "How long the run may take to save after a stop signal, and to exit after its end.",
       .fallback = "2m"},
      signal_option("on_usr1", "What SIGUSR1 does: saves and stops, only saves, or takes stacks."),
      signal_option("on_usr2", "Likewise for SIGUSR2."),
      {.name = "fork",
       .type = text,
       .help =
           R"(What happens when a plugin, or a library of its, calls fork(). "auto" warns in Python's processes, and denies in others.)",
       .fallback = "auto",
       .words = {"auto", "deny", "warn", "allow"}},
  });
}

Options script_options() {
  return resumable({
      {.name = "command",
       .type = text,
       .help = R"(The program and its arguments, as ["python", "train.py"]. No shell reads them.)",
       .required = true,
       .list = true,
       .takes_scalars = true},
      {.name = "directory",
       .type = path,
       .help = "Where the command runs; by default where the run began.",
       .fallback = "."},
      {.name = "restart",
       .type = boolean,
       .help =
           R"(Whether a failed script is restarted, and a job requeued. Set it to true if the script resumes by itself. "auto" means only if Stoker can resume it.)",
       .fallback = "auto",
       .words = {"auto"}},
      {.name = "distributed",
       .type = boolean,
       .help = "Gives a single rank all of torchrun's variables; by default true if runtime.ranks "
               "is set."},
      {.name = "loader",
       .type = text,
       .help =
           "Whose workers the script's DataLoaders use; \"stoker\" makes each a stoker.DataLoader.",
       .fallback = "torch",
       .words = {"torch", "stoker"}},
  });
}

Options python_options() {
  return resumable({
      {.name = "executable",
       .type = path,
       .help = "CPython 3.10 or later; by default the active venv's or conda's, else python3."},
      {.name = "path",
       .type = path,
       .help = "Folders to import from; by default the config's.",
       .list = true},
      {.name = "directory",
       .type = path,
       .help =
           "Where Python code runs, and so finds relative paths; by default where the run began.",
       .fallback = "."},
  });
}

Options slurm_options() {
  return resumable({
      {.name = "nodes",
       .type = integer,
       .help = "Machines, with one supervisor each.",
       .fallback = "1",
       .minimum = 1,
       .maximum = 4096},
      {.name = "gpus_per_node", .type = integer, .help = "GPUs on each.", .minimum = 1},
      {.name = "cpus_per_node",
       .type = integer,
       .help = "CPUs on each; Slurm's default is often one.",
       .minimum = 1},
      {.name = "memory", .type = size, .help = "Memory on each."},
      {.name = "time",
       .type = duration,
       .help = "The job's time limit; by default the partition's."},
      {.name = "partition", .type = text, .help = "The partition to run in."},
      {.name = "account", .type = text, .help = "The account to charge."},
      {.name = "options",
       .type = text,
       .help = R"(Further options for sbatch, as "--qos=long".)",
       .fallback = "[]",
       .list = true},
      {.name = "setup",
       .type = text,
       .help = R"(Shell commands to run first, as "module load cuda".)",
       .fallback = "[]",
       .list = true},
      {.name = "warning",
       .type = duration,
       .help = "How long before the time limit the run saves and stops; by default "
               "runtime.stop_grace, the trackers' flush_timeout and 30s.",
       .minimum = 1},
      {.name = "max_requeues",
       .type = integer,
       .help = "How often the job may go back into the queue at its time limit.",
       .fallback = "100",
       .minimum = 0},
  });
}

Options sweep_options() {
  constexpr double most_trials = 10'000;
  return resumable({
      {.name = "values",
       .type = any,
       .help = "By key: a list to try each of; or, to draw at random, { choices = [...] }, or { "
               "uniform = [low, high] }, and likewise log_uniform and integers.",
       .table = true},
      {.name = "trials",
       .type = integer,
       .help = "How many random draws to try, at each combination of the lists.",
       .minimum = 1,
       .maximum = most_trials},
      {.name = "repeats",
       .type = integer,
       .help = "Runs of each setting, with the seeds from `seed` upwards.",
       .fallback = "1",
       .minimum = 1,
       .maximum = most_trials},
      {.name = "seed",
       .type = integer,
       .help = "Decides the random draws.",
       .fallback = "0",
       .minimum = 0},
      {.name = "metric",
       .type = metric,
       .help = "What the trials are ranked by; by default checkpoint.best.metric, or else the "
               "first evaluation set's loss."},
      mode_option(),
      {.name = "parallel",
       .type = integer,
       .help = R"(Trials at a time. "auto" is as many as the GPUs, cores and memory carry.)",
       .fallback = "auto",
       .minimum = 1,
       .maximum = 4096,
       .words = {"auto"}},
  });
}

Options tracker_options() {
  return resumable({
      plugin_option(false),
      {.name = "flush_timeout",
       .type = duration,
       .help = "How long the run's exit waits for it, and how long `stoker sync` keeps retrying.",
       .fallback = "30s"},
      {.name = "timeout",
       .type = duration,
       .help = "How long a server may stay silent before a request is tried again.",
       .fallback = "30s",
       .minimum = 1},
      {.name = "ca_bundle",
       .type = path,
       .help = "The certificates to trust, in place of the system's."},
      {.name = "proxy",
       .type = text,
       .help = "A proxy's URL; by default as https_proxy and http_proxy say."},
  });
}

}  // namespace

Option plugin_option(bool required) {
  return {.name = "plugin",
          .type = text,
          .help = required ? "The plugin, whose options are this table's other keys."
                           : "The plugin; by default the table's name.",
          .required = required};
}

Section section_at(const KeyPath& path) {
  if (path.empty()) {
    return {.options = top_options(),
            .tables = {"data", "model", "train", "checkpoint", "script", "runtime", "hooks",
                       "trackers", "python", "slurm", "sweep"}};
  }
  if (path.front() == "data") {
    return data_section_at(path);
  }
  if (path == KeyPath{"model"}) {
    return {.options = model_options(), .plugin_kind = "model"};
  }
  if (path == KeyPath{"train"}) {
    return {.options = train_options()};
  }
  if (path == KeyPath{"checkpoint"}) {
    return {.options = checkpoint_options(), .tables = {"best"}};
  }
  if (path == KeyPath{"checkpoint", "best"}) {
    return {.options = best_options(), .removable = true};
  }
  if (path == KeyPath{"script"}) {
    return {.options = script_options(), .removable = true};
  }
  if (path == KeyPath{"python"}) {
    return {.options = python_options(), .removable = true};
  }
  if (path == KeyPath{"slurm"}) {
    return {.options = slurm_options(), .removable = true};
  }
  if (path == KeyPath{"sweep"}) {
    return {.options = sweep_options(), .removable = true};
  }
  if (path == KeyPath{"runtime"}) {
    return {.options = runtime_options()};
  }
  if (path.size() == 2 && path.front() == "trackers") {
    return {.options = tracker_options(), .plugin_kind = "tracker", .removable = true};
  }
  if (path == KeyPath{"hooks"} || path == KeyPath{"trackers"}) {
    return {.has_named_tables = true};
  }
  if (path.size() == 2 && path.front() == "hooks") {
    return {.options = {plugin_option(false)}, .plugin_kind = "hook", .removable = true};
  }
  return {};
}

}  // namespace stoker::config
