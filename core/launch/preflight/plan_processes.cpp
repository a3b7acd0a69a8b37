#include <fmt/core.h>

#include <cstdlib>

#include "config/targets.hpp"
#include "data/order/plan.hpp"
#include "foundation/base/text.hpp"
#include "launch/preflight/hardware.hpp"
#include "launch/preflight/preflight.hpp"
#include "launch/preflight/script.hpp"
#include "supervisor/processes/rank_processes.hpp"

namespace stoker::launch {
namespace {

std::vector<std::pair<std::string, std::string>> nccl_environment(const Prepared& prepared) {
  std::vector<std::pair<std::string, std::string>> environment;
  if (const std::string& interface = prepared.placement.interface;
      !interface.empty() && std::getenv("NCCL_SOCKET_IFNAME") == nullptr) {
    environment.emplace_back("NCCL_SOCKET_IFNAME", "=" + interface);
  }
  // Sums through NVLink SHARP differ from call to call. A native model is exact by default, unless
  // the user's environment asks for SHARP, and PyTorch is exact only with runtime.deterministic.
  const ipc::Job& job = prepared.job;
  const bool has_native_model = !job.in_python.has(job.config["model"]["plugin"].text_or(""));
  if (prepared.settings.runtime.deterministic ||
      (has_native_model && std::getenv("NCCL_NVLS_ENABLE") == nullptr)) {
    environment.emplace_back("NCCL_NVLS_ENABLE", "0");
  }
  return environment;
}

void add_targets(const Value& table, std::vector<std::string>& targets) {
  std::ranges::copy(config::targets_in(table), std::back_inserter(targets));
  // These options may name code without a table of their own.
  for (const char* option : {"loss", "collate", "optimizer", "scheduler"}) {
    if (table[option].is(Value::Type::text)) {
      add_targets(table[option], targets);
    }
  }
}

// `is_listed` says whether a dataset gives its own order of samples, for which a rank opens it.
void plan_roles(supervisor::ProcessPlan& plan, const config::Settings& settings,
                const std::function<bool(std::size_t set)>& is_listed) {
  std::vector<std::string> in_rank;
  std::vector<std::string> in_loader;
  for (std::uint32_t number = 1; settings.use(number) != nullptr; ++number) {
    const config::PluginUse& use = *settings.use(number);
    plan.plugin_names.push_back(fmt::format("{} (plugin {})", use.table, use.plugin));
    const bool is_data = use.kind == "dataset" || use.kind == "transform";
    const Value options = plan.job.in_python.has(use.plugin) ? use.options : Value();
    if (is_data) {
      in_loader.push_back(use.plugin);
      add_targets(options, plan.loader.targets);
    }
    if (!is_data || settings.workers == 0) {
      add_targets(options, plan.rank.targets);
    }
    if (!is_data || settings.workers == 0 || (use.kind == "dataset" && is_listed(number - 1))) {
      in_rank.push_back(use.plugin);
    }
  }
  plan.loaders_per_rank = settings.workers;
  plan.rank.threads = settings.runtime.threads;
  plan.rank.python = ipc::python_for(plan.job, in_rank);
  plan.loader.python = ipc::python_for(plan.job, in_loader);
}

// Only training is worth snapshots and spares.
void plan_recovery(supervisor::ProcessPlan& plan, const config::Settings& settings) {
  if (plan.debug || plan.job.folder.empty() ||
      !std::holds_alternative<ipc::task::Train>(plan.job.task)) {
    return;
  }
  const auto& script = settings.script;
  plan.snapshot_share = settings.checkpoint.snapshot_share;
  plan.has_spares = !script || script->may_restart;
  // A script's single rank takes all cores, unless it is told otherwise.
  const std::uint64_t ranks = plan.own_ranks().count;
  const std::uint64_t cpus = usable_cpus();
  const std::uint64_t threads =
      script ? script->threads.value_or(ranks > 1 ? 1 : cpus) : settings.runtime.threads;
  plan.free_cpus = static_cast<unsigned>(cpus - std::min(cpus, ranks * threads));
}

}  // namespace

void start_early(const config::Config& config, const Value& in_python,
                 const LaunchOptions& launch_options, supervisor::Context& context) {
  const ProcessCounts counts =
      process_counts(config, launch_options, config.value("runtime.ranks").count());
  ipc::Job job{.config = config.values(), .in_python = in_python};
  job.config.slot("data").set("workers", counts.workers);
  job.config.slot("runtime").set("threads", counts.threads);
  const config::Settings settings(job.config);
  supervisor::ProcessPlan plan{
      .job = job, .runtime = settings.runtime, .ring_slots = settings.prefetch.value_or(0) + 1};
  plan_roles(plan, settings, [](std::size_t /*set*/) { return false; });
  // Beyond a few for each core, the processes would only delay the check and its errors.
  std::vector<supervisor::Spares::Wanted> wanted = supervisor::spares_for(plan);
  wanted.resize(std::min<std::size_t>(wanted.size(), 2 * usable_cpus()));
  for (const supervisor::Spares::Wanted& each : wanted) {
    context.spares.start(each, true);
  }
}

supervisor::ProcessPlan plan_processes(const Prepared& prepared) {
  const config::Settings& settings = prepared.settings;
  supervisor::ProcessPlan plan{.job = prepared.job,
                               .runtime = settings.runtime,
                               .script = settings.script,
                               .debug = prepared.job.debug,
                               .debugger = prepared.debugger,
                               .placement = prepared.placement};
  plan_recovery(plan, settings);
  if (settings.script) {
    plan.runs_kept_code = prepared.runs_kept_code;
    if (settings.script->may_restart && !prepared.runs_kept_code) {
      plan.code_search = code_search_command(prepared.config);
    }
    return plan;
  }
  const data::Plan data(prepared.job);
  plan.ring_slots = data.ring.slots;
  plan.cache_fd = prepared.cache.get();
  plan.max_seconds = settings.max_seconds;
  plan.max_skipped_samples = settings.max_skipped_samples;
  for (const plugin::SetInfo& set : data.sets) {
    plan.sample_sources.push_back(join(set.sources(), " and "));
  }
  plan_roles(plan, settings, [&](std::size_t set) { return data.sets[set].is_listed(); });
  plan.rank.environment = nccl_environment(prepared);
  return plan;
}

}  // namespace stoker::launch
