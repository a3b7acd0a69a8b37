#include "contract/trial.hpp"

#include "contract/samples.hpp"
#include "contract/trackers.hpp"
#include "plugin/audit.hpp"

namespace stoker::contract {

void run_trial(link::Child& child, const link::Job& job, const Value& request) {
  plugin::Services services(child, job, plugin::Cache::Role::builder);
  services.muted = true;
  std::string table;
  const auto begin = [&](const std::string& next) {
    child.send(link::ProbeActivity{"testing", table = next});
  };
  try {
    if (request.has("set")) {
      const data::Plan plan(job);
      try_set(plan, request["set"].count(),
              {&services, plan.settings.max_skipped_samples > 0, request["is_second"].boolean()},
              begin);
    } else {
      const config::PluginUse use =
          config::trackers_of(job.config).at(request["tracker"].count()).use;
      services.is_offline = !request["online"].boolean();
      begin(use.table);
      try_tracker(use, request["path_options"], request["scratch"].text(), services);
    }
  } catch (const Failure& failure) {
    services.look_at(table, link::no_sample);
    if (!services.has_wanted_network) {
      plugin::report(child,
                     plugin::finding(table, "runs", plugin::Verdict::failed, failure.what()));
    }
  }
  if (services.has_wanted_network) {
    plugin::report(child, Value::table({{"type", "offline"}, {"table", table}}));
  }
}

}  // namespace stoker::contract
