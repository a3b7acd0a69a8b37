#include "supervisor/cluster/launcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "foundation/base/failure.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/limits.hpp"

namespace stoker::cluster {
namespace {

enum class Family { stoker, torchrun, mpi, slurm, kubeflow };

struct Variables {
  Family family;
  const char* nodes;
  const char* node;
  const char* on_this_host = "";
  // If `sign` names a variable, this launcher is recognised only while that variable is set.
  const char* sign = nullptr;
};

// Inner launchers come first, since torchrun and mpirun may themselves run under Slurm. A
// WORLD_SIZE that torchrun hasn't set comes last: job scripts export it for other programs, and
// under Kubeflow it counts GPUs, while PET_NNODES counts pods.
constexpr std::array<Variables, 7> known_launchers{
    {{Family::stoker, "STOKER_NODES", "STOKER_NODE"},
     {Family::torchrun, "WORLD_SIZE", "RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID"},
     {Family::mpi, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
     {Family::mpi, "PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS"},
     {Family::slurm, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
     {Family::kubeflow, "PET_NNODES", "PET_NODE_RANK"},
     {Family::torchrun, "WORLD_SIZE", "RANK", "LOCAL_WORLD_SIZE", "RANK"}}};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Under `srun --pty bash` only task 0 has a shell, and the other tasks have ended. Unlike a script,
// an interactive shell gives each command a process group of its own. Our parent is the keeper.
bool is_typed_into_sruns_shell() {
  const auto task = static_cast<pid_t>(parse_count(variable("SLURM_TASK_PID")).value_or(0));
  return !variable("SLURM_PTY_PORT").empty() && variable("SLURM_PROCID") == "0" &&
         ::getpgid(task) != ::getpgid(::getppid());
}

// Returns null if this is the only copy.
const Variables* find_launcher() {
  for (const Variables& names : known_launchers) {
    const std::string count = variable(names.nodes);
    // Container images often set WORLD_SIZE=1, which must not hide another launcher.
    if (count.empty() ||
        (names.sign != nullptr && (variable(names.sign).empty() || count == "1"))) {
      continue;
    }
    // srun sets PMI's variables too, where PMI is Slurm's default.
    const bool is_sruns = names.family == Family::slurm ||
                          (names.family == Family::mpi && variable(names.on_this_host).empty());
    return count == "1" || (is_sruns && is_typed_into_sruns_shell()) ? nullptr : &names;
  }
  return nullptr;
}

std::string launch_id(Family family) {
  if (std::string given = variable("STOKER_LAUNCH"); !given.empty()) {
    return given;
  }
  if (family == Family::torchrun || family == Family::kubeflow) {
    const std::string id = variable("TORCHELASTIC_RUN_ID");
    return id == "none" ? "" : id;
  }
  // Under mpirun, only the nodes other than node 0 have a Slurm step, so its id is of no use.
  if (!variable("OMPI_COMM_WORLD_SIZE").empty()) {
    return variable("PMIX_NAMESPACE");
  }
  if (!variable("SLURM_STEP_ID").empty() && variable("MPI_LOCALNRANKS").empty()) {
    return variable("SLURM_JOB_ID") + "-" + variable("SLURM_STEP_ID");
  }
  return "";
}

}  // namespace

Launcher Launcher::from_environment() {
  constexpr std::uint64_t most_nodes = 4096;
  const Variables* names = find_launcher();
  if (names == nullptr) {
    return {};
  }
  const std::string count = variable(names->nodes);
  const std::uint64_t nodes = parse_count(count).value_or(0);
  const std::uint64_t node = parse_count(variable(names->node)).value_or(nodes);
  if (node >= nodes || nodes > most_nodes) {
    throw bad_input(
        fmt::format("{} is '{}' and {} is '{}'; Stoker needs a fixed number of nodes, at most {}, "
                    "and this node's number, from 0. STOKER_NODES=1 makes a run of its own",
                    names->nodes, count, names->node, variable(names->node), most_nodes));
  }
  const std::string local = variable(names->on_this_host);
  const bool is_slurms = names->family != Family::stoker && local.empty();
  return {static_cast<unsigned>(node), static_cast<unsigned>(nodes),
          is_slurms ? variable("SLURM_STEP_NUM_NODES") == "1" : local == count,
          as_plain_name(launch_id(names->family))};
}

void take_share_of_machine() {
  const Variables* names = find_launcher();
  const std::uint64_t copies = parse_count(variable("LOCAL_WORLD_SIZE")).value_or(1);
  const std::uint64_t place = parse_count(variable("LOCAL_RANK")).value_or(copies);
  if (names == nullptr || names->family != Family::torchrun || copies < 2 || place >= copies) {
    return;
  }
  const std::uint64_t cpus = std::max<std::uint64_t>(os::cpu_budget() / copies, 1);
  ::setenv("STOKER_CPUS", std::to_string(cpus).c_str(), 0);
  // A shorter list was either made for this copy, or the nodes will refuse to share its GPUs.
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES"); visible == nullptr) {
    ::setenv("CUDA_VISIBLE_DEVICES", std::to_string(place).c_str(), 1);
  } else if (const std::vector<std::string> gpus = split(visible, ','); gpus.size() >= copies) {
    ::setenv("CUDA_VISIBLE_DEVICES", gpus[place].c_str(), 1);
  }
}

bool describes_this_launch(std::string_view name) {
  const auto begins_name = [&](std::string_view start) { return name.starts_with(start); };
  const auto is_launchers = [&](const Variables& names) {
    return name == names.nodes || name == names.node || name == names.on_this_host;
  };
  if (std::ranges::any_of(known_launchers, is_launchers) || name == "STOKER_LAUNCH") {
    return true;
  }
  // Users and sites set these, for all of their jobs.
  constexpr std::array settings{"SLURM_CONF",  "SLURM_CLUSTERS", "SLURM_JWT",
                                "SLURM_SACK_", "SLURM_ACCOUNT",  "SLURM_EXPORT_ENV",
                                "SLURM_HINT",  "SLURM_MPI_TYPE", "SLURM_EXIT_ERROR"};
  constexpr std::array of_a_job{
      "SLURM_", "SLURMD_",       "SRUN_CPUS_PER_TASK", "PMI_",
      "PMIX_",  "STOKER_DEVICE", "STOKER_CPUS",        "CUDA_VISIBLE_DEVICES"};
  return !variable("SLURM_JOB_ID").empty() && std::ranges::any_of(of_a_job, begins_name) &&
         std::ranges::none_of(settings, begins_name);
}

}  // namespace stoker::cluster
