#include "supervisor/script/environment.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "foundation/base/json.hpp"
#include "foundation/base/text.hpp"
#include "foundation/os/clock.hpp"
#include "foundation/os/install.hpp"
#include "foundation/os/memory.hpp"
#include "ipc/kept_code.hpp"

namespace stoker::supervisor {

ScriptEnvironment::ScriptEnvironment(const ProcessPlan& plan, const command::Start& start,
                                     int board_fd, Value settings)
    : plan_(&plan), board_fd_(board_fd), secrets_(os::make_shared_memory("stoker-secrets")) {
  os::write_fully(secrets_.get(), to_json(plan.job.secrets));
  std::string installed = os::Path(os::installed_path("python")).parent_path();
  // These lists of paths have no way to quote their separators.
  if (installed.find_first_of(" :") != std::string::npos) {
    install_folder_ = os::Fd(::open(installed.c_str(), O_PATH | O_CLOEXEC));
    installed = os::path_of_own_fd(install_folder_);
  }
  prepend("LD_PRELOAD", fmt::format("{0}/libstoker_guard.so:{0}/libstoker_agent.so", installed));
  prepend("PYTHONPATH", installed + "/python/script_site");
  // AddressSanitizer otherwise refuses to start behind a preloaded library.
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  add_unless_set("PYTHONUNBUFFERED", "1");
  // The order of a set of strings must be the same in a loader, and after a restart.
  add_unless_set("PYTHONHASHSEED", "0");

  const bool runs_kept_code = start.restarted || plan.runs_kept_code;
  const Value own = Value::table(
      {{"attempt", start.attempt},
       {"start_time", os::unix_seconds()},
       {"hang_seconds", plan.runtime.hang_seconds},
       {"save_every_steps", plan.script->checkpoint.every_steps},
       {"lost_step",
        start.recovery.has_lost_little ? 0 : std::max(start.step, start.recovery.lost_step)},
       {"snapshot", start.recovery.snapshot.number},
       {"snapshot_step", start.recovery.snapshot.step},
       {"uses_our_loaders", plan.script->uses_our_loaders},
       {"secrets", os::path_of_own_fd(secrets_)},
       {"is_debugged", plan.debug},
       {"kept_code",
        runs_kept_code ? os::path_of_own_fd(ipc::KeptCode::of_this_process().fd()) : ""}});
  for (const auto& [key, value] : own.entries()) {
    settings.set(key, value);
  }
  shared_.insert(shared_.end(), {{"STOKER_SCRIPT_SETTINGS", to_json(settings)},
                                 {"STOKER_FOLDER", plan.job.folder},
                                 // A Stoker command in the script must not join this run's nodes.
                                 {"STOKER_NODES", "1"}});
  add_torchruns(start);
  add_threads();
}

void ScriptEnvironment::add_torchruns(const command::Start& start) {
  if (!plan_->script->is_distributed) {
    add_unless_set("MASTER_ADDR", start.master_address);
    add_unless_set("MASTER_PORT", std::to_string(start.master_port));
    // stoker/_script/rank_variables.py hides these until the script needs them.
    std::vector<std::string> implied;
    for (const auto& [name, value] : {std::pair("RANK", "0"),
                                      {"LOCAL_RANK", "0"},
                                      {"WORLD_SIZE", "1"},
                                      {"LOCAL_WORLD_SIZE", "1"}}) {
      if (std::getenv(name) == nullptr) {
        shared_.emplace_back(name, value);
        implied.push_back(fmt::format("{}={}", name, value));
      }
    }
    shared_.emplace_back("STOKER_IMPLIED", join(implied, " "));
    return;
  }
  const std::string ranks = std::to_string(plan_->runtime.ranks);
  const std::uint64_t restarts = plan_->script->restarts ? plan_->runtime.max_restarts : 0;
  shared_.insert(shared_.end(), {{"MASTER_ADDR", start.master_address},
                                 {"MASTER_PORT", std::to_string(start.master_port)},
                                 {"WORLD_SIZE", ranks},
                                 {"LOCAL_WORLD_SIZE", std::to_string(plan_->own_ranks().count)},
                                 {"GROUP_RANK", std::to_string(plan_->placement.node)},
                                 {"GROUP_WORLD_SIZE", std::to_string(plan_->placement.nodes)},
                                 {"ROLE_NAME", "default"},
                                 {"ROLE_WORLD_SIZE", ranks},
                                 {"TORCHELASTIC_RUN_ID", os::Path(plan_->job.folder).filename()},
                                 {"TORCHELASTIC_RESTART_COUNT", std::to_string(start.attempt - 1)},
                                 {"TORCHELASTIC_MAX_RESTARTS", std::to_string(restarts)},
                                 // Rank 0 hosts the store, as it does without an agent.
                                 {"TORCHELASTIC_USE_AGENT_STORE", "False"}});
  add_unless_set("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  if (const std::string& interface = plan_->placement.interface;
      plan_->runtime.ranks > 1 && !interface.empty()) {
    add_unless_set("GLOO_SOCKET_IFNAME", interface);
    add_unless_set("NCCL_SOCKET_IFNAME", "=" + interface);
  }
}

// The number of threads changes a result's last bits, so by default it is what torchrun would set.
void ScriptEnvironment::add_threads() {
  const char* cpus_of_trial = std::getenv("STOKER_CPUS");
  if (const std::optional<std::uint64_t> threads = plan_->script->threads) {
    for (const char* pool : ipc::thread_pool_variables) {
      shared_.emplace_back(pool, std::to_string(*threads));
    }
  } else if (plan_->own_ranks().count > 1) {
    add_unless_set("OMP_NUM_THREADS", "1");
  } else if (cpus_of_trial != nullptr && parse_count(cpus_of_trial)) {
    add_unless_set("OMP_NUM_THREADS", cpus_of_trial);
  }
}

ScriptEnvironment::Variables ScriptEnvironment::of_root(std::size_t local_rank) const {
  Variables variables = shared_;
  variables.emplace_back(ipc::ScriptBoard::variable,
                         fmt::format("{} {} {}", ::getpid(), board_fd_, local_rank));
  if (plan_->script->is_distributed) {
    const std::string rank = std::to_string(plan_->own_ranks().first + local_rank);
    variables.insert(
        variables.end(),
        {{"RANK", rank}, {"ROLE_RANK", rank}, {"LOCAL_RANK", std::to_string(local_rank)}});
  }
  return variables;
}

void ScriptEnvironment::prepend(const char* name, const std::string& value) {
  const char* before = std::getenv(name);
  shared_.emplace_back(name, before != nullptr && *before != '\0' ? value + ":" + before : value);
}

void ScriptEnvironment::add_unless_set(const char* name, const std::string& value) {
  if (std::getenv(name) == nullptr) {
    shared_.emplace_back(name, value);
  }
}

}  // namespace stoker::supervisor
