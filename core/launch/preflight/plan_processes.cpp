#include <fmt/core.h>

#include <cstdlib>

#include "data/order/plan.hpp"
#include "foundation/base/text.hpp"
#include "launch/preflight/preflight.hpp"
#include "launch/preflight/script.hpp"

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

}  // namespace

supervisor::ProcessPlan plan_processes(const Prepared& prepared) {
  const config::Settings& settings = prepared.settings;
  if (settings.script) {
    return {.job = prepared.job,
            .runtime = settings.runtime,
            .script = settings.script,
            .runs_kept_code = prepared.runs_kept_code,
            .code_search = settings.script->may_restart && !prepared.runs_kept_code
                               ? code_search_command(prepared.config)
                               : std::vector<std::string>(),
            .debug = prepared.job.debug,
            .debugger = prepared.debugger,
            .placement = prepared.placement};
  }
  const data::Plan data(prepared.job);
  supervisor::ProcessPlan plan{.job = prepared.job,
                               .runtime = settings.runtime,
                               .loaders_per_rank = settings.workers,
                               .ring_slots = data.ring.slots,
                               .cache_fd = prepared.cache.get(),
                               .max_seconds = settings.max_seconds,
                               .max_skipped_samples = settings.max_skipped_samples,
                               .debug = prepared.job.debug,
                               .debugger = prepared.debugger,
                               .placement = prepared.placement};
  for (const plugin::SetInfo& set : data.sets) {
    plan.sample_sources.push_back(join(set.sources(), " and "));
  }

  std::vector<std::string> in_rank;
  std::vector<std::string> in_loader;
  for (std::uint32_t number = 1; settings.use(number) != nullptr; ++number) {
    const config::PluginUse& use = *settings.use(number);
    plan.plugin_names.push_back(fmt::format("{} (plugin {})", use.table, use.plugin));
    const bool is_data = use.kind == "dataset" || use.kind == "transform";
    if (is_data) {
      in_loader.push_back(use.plugin);
    }
    // A rank opens a dataset that gives its own order of samples.
    if (!is_data || settings.workers == 0 ||
        (use.kind == "dataset" && data.sets[number - 1].is_listed())) {
      in_rank.push_back(use.plugin);
    }
  }
  plan.rank = {settings.runtime.threads, ipc::python_for(prepared.job, in_rank),
               nccl_environment(prepared)};
  plan.loader.python = ipc::python_for(prepared.job, in_loader);
  return plan;
}

}  // namespace stoker::launch
