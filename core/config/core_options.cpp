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
       .help = "The name of the run and of its folder. The default is the config file's name.",
       .resumable = true},
      {.name = "group",
       .type = text,
       .help = "A label for runs that belong together, shown in `stoker ls` and in the trackers. "
               "A sweep sets the group to the name of the sweep's folder.",
       .resumable = true},
      {.name = "seed",
       .type = integer,
       .help = "The random seed for the data order, the initial weights and every other random "
               "draw. Splits and subsets use data.split_seed instead.",
       .fallback = "0",
       .minimum = 0},
      {.name = "mirror",
       .type = text,
       .help = "An fsspec URL, such as s3://bucket/runs/big, to which Stoker copies the run "
               "while it trains. In an empty folder, `stoker run --resume` continues from that "
               "copy.",
       .resumable = true},
      {.name = "plugin_path",
       .type = path,
       .help = "Folders to search for plugins, in addition to STOKER_PLUGIN_PATH and Stoker's "
               "own plugin folder.",
       .fallback = "[]",
       .list = true,
       .resumable = true},
  };
}

Options model_options() {
  return {plugin_option(true),
          {.name = "weights",
           .type = path,
           .help = "The initial weights of a new run. Give a run's folder, a checkpoint's "
                   "folder, a Hugging Face model's folder or a safetensors file. From a run's "
                   "folder, Stoker takes the best checkpoint, or else the last.",
           .resumable = true}};
}

Options train_options() {
  Options options = resumable({
      {.name = "epochs",
       .type = integer,
       .help = "The number of epochs to train for. Set either `epochs` or `steps`. Overriding "
               "one of these two keys removes the other.",
       .minimum = 1,
       .maximum = most_steps},
      {.name = "steps",
       .type = integer,
       .help = "The number of optimizer steps to train for. Set either `steps` or `epochs`.",
       .minimum = 1,
       .maximum = most_steps},
      {.name = "max_time",
       .type = duration,
       .help = "A limit on the wall time, counted from each launch. The run saves and stops "
               "early enough to end within the limit. 0 means no limit.",
       .fallback = "0s"},
      {.name = "micro_batches",
       .type = integer,
       .help = "The number of micro-batches for gradient accumulation. Each rank splits its "
               "share of a batch into this many parts, and runs them one after another to save "
               "memory.",
       .fallback = "1",
       .minimum = 1,
       .maximum = 65536},
      {.name = "log_every",
       .type = integer,
       .help = "The number of steps between logged training metrics. Each logged value is the "
               "mean over those steps.",
       .fallback = "1",
       .minimum = 1},
      {.name = "sanity_check",
       .type = boolean,
       .help = "Whether to try one batch of each evaluation set before step 1, so that mistakes "
               "show early. The check changes no result.",
       .fallback = "true"},
      {.name = "on_nonfinite",
       .type = text,
       .help = R"(What happens when the loss or the gradient is NaN or infinite. "fail" fails )"
               R"(the run, and "skip" skips that update.)",
       .fallback = "fail",
       .words = {"fail", "skip"}},
      {.name = "max_skipped_steps",
       .type = integer,
       .help = R"(The number of updates in a row that on_nonfinite = "skip" may skip. One more )"
               "fails the run.",
       .fallback = "10",
       .minimum = 1},
  });
  options.insert(options.begin() + 2,
                 {.name = "steps_per_epoch",
                  .type = integer,
                  .help = "The number of steps in an epoch. Each epoch continues in the shuffled "
                          "data where the previous epoch ended. By default an epoch is one pass "
                          "over the training set.",
                  .minimum = 1,
                  .maximum = most_steps});
  return options;
}

Options checkpoint_options() {
  return resumable({
      {.name = "every_steps",
       .type = integer,
       .help = "The number of steps between checkpoints. 0 turns off saving by step count.",
       .fallback = "0",
       .minimum = 0},
      {.name = "every_time",
       .type = duration,
       .help = "The time between checkpoints. Stoker may also save before an evaluation, once a "
               "tenth of this time has passed. 0 turns off saving by time.",
       .fallback = "10m"},
      {.name = "keep_last",
       .type = integer,
       .help = "The number of most recent checkpoints to keep.",
       .fallback = "3",
       .minimum = 1},
      {.name = "keep_best",
       .type = integer,
       .help = "The number of best checkpoints to keep, if [checkpoint.best] names a metric.",
       .fallback = "1",
       .minimum = 1},
      {.name = "keep_every_steps",
       .type = integer,
       .help = "Checkpoints at multiples of this step are never removed. The value must be a "
               "multiple of `every_steps`. 0 turns this off.",
       .fallback = "0",
       .minimum = 0},
      {.name = "snapshot_share",
       .type = real,
       .help = "The fraction of a node's free memory that snapshots may use. A snapshot is a "
               "checkpoint that stays in memory for fast restarts. 0 turns snapshots off.",
       .fallback = "0.25",
       .minimum = 0,
       .maximum = 0.75},
  });
}

Option mode_option() {
  return {.name = "mode",
          .type = text,
          .help = R"(Whether a lower ("min") or a higher ("max") value of the metric is better. )"
                  R"(You may leave `mode` out if the metric's name ends in "loss" or "accuracy".)",
          .words = {"min", "max"}};
}

Options best_options() {
  return resumable({
      {.name = "metric",
       .type = metric,
       .help = R"(The evaluation metric that ranks checkpoints, such as "valid/loss". Stoker )"
               "saves a checkpoint whenever the metric is among the best so far.",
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
       .help = R"(The device that the model runs on. "auto" chooses a GPU if there is one that )"
               R"(the model can use. "simulated" tests a plugin's device code without a GPU.)",
       .fallback = "auto",
       .words = {"auto", "cpu", "cuda", "simulated"}},
      {.name = "ranks",
       .type = integer,
       .help = "The number of training processes on all nodes together, which PyTorch calls the "
               R"(world size. "auto" means one rank for each visible GPU, or one rank for each )"
               "node without GPUs.",
       .fallback = "1",
       .minimum = 1,
       .maximum = 4096,
       .words = {"auto"}},
      {.name = "network",
       .type = text,
       .help = R"(The network interface that nodes use to talk to each other, such as "ib0". By )"
               "default each node uses any interface that reaches the first node."},
      {.name = "threads",
       .type = integer,
       .help = "The number of CPU threads for each rank's model, and for its BLAS and OpenMP "
               "thread pools.",
       .fallback = "auto",
       .minimum = 1,
       .maximum = 1024,
       .words = {"auto"}},
      {.name = "deterministic",
       .type = boolean,
       .help = "Whether plugins should use deterministic kernels, which give the same bits every "
               "time. An exact resume on a GPU needs deterministic kernels.",
       .fallback = "false"},
      {.name = "max_restarts",
       .type = integer,
       .help = "How many times in a row Stoker restarts after a crash or a hang, while training "
               "gets no further. The same limit applies to replacing a loader that delivers no "
               "new batch.",
       .fallback = "3",
       .minimum = 0},
      {.name = "spares",
       .type = integer,
       .help = "The number of spares on each node: Python processes that have done their "
               R"(imports, and wait to replace a rank or a loader. "auto" gives every rank and )"
               "loader a spare as far as memory allows, ranks first. 0 turns spares off.",
       .fallback = "auto",
       .minimum = 0,
       .words = {"auto"}},
      {.name = "hang_timeout",
       .type = duration,
       .help = "How long a step or the loading of a sample may take before Stoker treats it as a "
               "hang. The same limit applies to a node that doesn't answer.",
       .fallback = "10m",
       .minimum = 0.001},
      {.name = "setup_timeout",
       .type = duration,
       .help = "How long startup or a save may go without progress before Stoker treats it as a "
               "hang.",
       .fallback = "30m",
       .minimum = 0.001},
      {.name = "stop_grace",
       .type = duration,
       .help = "How long the run may take to save after a stop signal. The same limit applies to "
               "shutting down at the end of the run.",
       .fallback = "2m"},
      signal_option("on_usr1",
                    R"(What SIGUSR1 does. "stop" saves and stops the run, "save" saves and goes )"
                    R"(on, and "stacks" writes stack traces to logs/stacks.log.)"),
      signal_option("on_usr2",
                    R"(What SIGUSR2 does. "stop" saves and stops the run, "save" saves and goes )"
                    R"(on, and "stacks" writes stack traces to logs/stacks.log.)"),
      {.name = "fork",
       .type = text,
       .help = R"(What happens when a plugin or one of its libraries calls fork(). "deny" makes )"
               R"(the call fail, and "warn" allows the call with a warning. "auto" means "warn" )"
               R"(in Python processes, and "deny" in other processes.)",
       .fallback = "auto",
       .words = {"auto", "deny", "warn", "allow"}},
  });
}

Options script_options() {
  return resumable({
      {.name = "command",
       .type = text,
       .help = R"(The program and its arguments, such as ["python", "train.py"]. The command )"
               "doesn't go through a shell.",
       .required = true,
       .list = true,
       .takes_scalars = true},
      {.name = "directory",
       .type = path,
       .help = "The working directory of the command. The default is the folder in which you "
               "first started the run.",
       .fallback = "."},
      {.name = "restart",
       .type = boolean,
       .help = "Whether Stoker restarts the script after a failure, and requeues its Slurm job. "
               R"(Set `restart` to true if the script resumes by itself. "auto" restarts only a )"
               "script that Stoker can resume.",
       .fallback = "auto",
       .words = {"auto"}},
      {.name = "distributed",
       .type = boolean,
       .help = "Whether the script gets all of torchrun's environment variables even on a single "
               "rank. The default is true if you set runtime.ranks."},
      {.name = "loader",
       .type = text,
       .help = R"(Which workers the script's DataLoaders use. "torch" keeps PyTorch's workers, )"
               R"(and "stoker" turns each DataLoader into a stoker.DataLoader.)",
       .fallback = "torch",
       .words = {"torch", "stoker"}},
  });
}

Options python_options() {
  return resumable({
      {.name = "executable",
       .type = path,
       .help = "The Python interpreter, which must be CPython 3.10 or later. The default is "
               "STOKER_PYTHON, then the active venv or conda environment, then the venv that "
               "Stoker is installed in, then python3."},
      {.name = "path",
       .type = path,
       .help = "Folders to add to Python's import path. The default is the config file's folder.",
       .list = true},
      {.name = "directory",
       .type = path,
       .help = "The working directory of your Python code. The default is the folder in which "
               "you first started the run.",
       .fallback = "."},
  });
}

Options slurm_options() {
  return resumable({
      {.name = "nodes",
       .type = integer,
       .help = "The number of nodes to request.",
       .fallback = "1",
       .minimum = 1,
       .maximum = 4096},
      {.name = "gpus_per_node",
       .type = integer,
       .help = "The number of GPUs to request on each node.",
       .minimum = 1},
      {.name = "cpus_per_node",
       .type = integer,
       .help = "The number of CPUs to request on each node. Slurm's own default is often one "
               "CPU, so Stoker asks for more if a node has GPUs or several ranks.",
       .minimum = 1},
      {.name = "memory", .type = size, .help = "The memory to request on each node."},
      {.name = "time",
       .type = duration,
       .help = "The job's time limit. The default is the partition's limit."},
      {.name = "partition", .type = text, .help = "The partition to run in."},
      {.name = "account", .type = text, .help = "The account to charge."},
      {.name = "options",
       .type = text,
       .help = R"(Extra options for sbatch, such as "--qos=long".)",
       .fallback = "[]",
       .list = true},
      {.name = "setup",
       .type = text,
       .help = R"(Shell commands that the job runs before it starts Stoker, such as "module )"
               R"(load cuda".)",
       .fallback = "[]",
       .list = true},
      {.name = "warning",
       .type = duration,
       .help = "How long before the job's time limit the run saves and stops. The default is "
               "runtime.stop_grace + the longest flush_timeout of the trackers + 30s.",
       .minimum = 1},
      {.name = "max_requeues",
       .type = integer,
       .help = "How many times the job may be requeued when it reaches its time limit.",
       .fallback = "100",
       .minimum = 0},
  });
}

Options sweep_options() {
  constexpr double most_trials = 10'000;
  return resumable({
      {.name = "values",
       .type = any,
       .help = "The values to try for each config key. A list tries each of its items. For a "
               "random search, write { choices = [...] }, { uniform = [low, high] }, { "
               "log_uniform = [low, high] } or { integers = [low, high] }.",
       .table = true},
      {.name = "trials",
       .type = integer,
       .help = "The number of random draws in a random search. Each draw is tried with every "
               "combination of the lists in `values`.",
       .minimum = 1,
       .maximum = most_trials},
      {.name = "repeats",
       .type = integer,
       .help = "The number of runs of each setting. The runs get the seeds seed, seed + 1 and so "
               "on, from the top-level `seed`.",
       .fallback = "1",
       .minimum = 1,
       .maximum = most_trials},
      {.name = "seed",
       .type = integer,
       .help = "The seed for the draws of a random search.",
       .fallback = "0",
       .minimum = 0},
      {.name = "metric",
       .type = metric,
       .help = "The metric that ranks the trials. The default is checkpoint.best.metric, or else "
               "the first evaluation set's loss, or else train/loss."},
      mode_option(),
      {.name = "parallel",
       .type = integer,
       .help = R"(The number of trials that run at the same time. "auto" runs as many trials as )"
               "the GPUs, cores and memory allow.",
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
       .help = "How long the end of a run waits for the tracker to deliver what is left. `stoker "
               "sync` keeps retrying for the same time.",
       .fallback = "30s"},
      {.name = "timeout",
       .type = duration,
       .help = "How long to wait for a server's answer before the request is tried again.",
       .fallback = "30s",
       .minimum = 1},
      {.name = "ca_bundle",
       .type = path,
       .help = "A file of CA certificates to trust for TLS, in place of the system's "
               "certificates."},
      {.name = "proxy",
       .type = text,
       .help = "The URL of an HTTP proxy. The default comes from the environment variables "
               "https_proxy and http_proxy."},
  });
}

}  // namespace

Option plugin_option(bool required) {
  return {.name = "plugin",
          .type = text,
          .help = required ? "The name of the plugin. Write the plugin's own options in the same "
                             "table."
                           : "The name of the plugin. The default is the table's name.",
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
