#include "cluster/launcher.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdlib>

#include "base/failure.hpp"
#include "base/text.hpp"

namespace stoker::cluster {
namespace {

struct Variables {
  const char* nodes;
  const char* node;
  const char* on_this_host;
};

// The innermost first: mpirun may itself run under Slurm.
constexpr std::array<Variables, 4> known_launchers{
    {{"STOKER_NODES", "STOKER_NODE", ""},
     {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
     {"PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS"},
     {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", ""}}};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string launch_id() {
  if (std::string given = variable("STOKER_LAUNCH"); !given.empty()) {
    return given;
  }
  // Under mpirun, the first node has no step of Slurm's, and the others have.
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
  for (const Variables& names : known_launchers) {
    const std::string count = variable(names.nodes);
    if (count == "1") {
      break;
    }
    if (count.empty()) {
      continue;
    }
    const std::uint64_t nodes = parse_count(count).value_or(0);
    const std::uint64_t node = parse_count(variable(names.node)).value_or(nodes);
    if (node >= nodes || nodes > most_nodes) {
      throw bad_input(fmt::format(
          "{} is '{}' and {} is '{}'; the first must be the number of nodes, at most {}, and the "
          "second this one's place among them, from 0",
          names.nodes, count, names.node, variable(names.node), most_nodes));
    }
    const std::string local = variable(names.on_this_host);
    const bool is_slurms = &names != known_launchers.data() && local.empty();
    return {static_cast<unsigned>(node), static_cast<unsigned>(nodes),
            is_slurms ? variable("SLURM_STEP_NUM_NODES") == "1" : local == count,
            as_plain_name(launch_id())};
  }
  return {};
}

}  // namespace stoker::cluster
