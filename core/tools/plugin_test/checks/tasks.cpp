#include "tools/plugin_test/checks/tasks.hpp"

#include <stoker/abi/http.h>

#include "rank/loop/tasks.hpp"
#include "tools/plugin_test/checks/finding.hpp"
#include "tools/plugin_test/checks/samples.hpp"
#include "tools/plugin_test/checks/trackers.hpp"
#include "tools/plugin_test/checks/watching.hpp"

namespace stoker::plugin_test {

void test_set(ipc::Child& child, const ipc::Job& job, const ipc::task::TestSet& task) {
  plugin::Services services(child, job, plugin::Cache::Role::builder);
  services.muted = true;
  if (!task.is_second) {
    watch_plugins(services, {"dataset", "transform"});
  }
  std::string table;
  try {
    const data::Plan plan(job);
    try_set(plan, task.set, {&services, plan.settings.max_skipped_samples > 0, task.is_second},
            [&](const std::string& next) {
              child.send(ipc::ProbeActivity{"testing", table = next});
            });
  } catch (const Failure& failure) {
    services.look_at(table, ipc::no_sample);
    send_record(child, finding(table, "runs", Verdict::failed, failure.what()));
  }
}

void test_tracker(ipc::Child& child, const ipc::Job& job, const ipc::task::TestTracker& task) {
  static std::atomic<bool> has_wanted_network = false;
  static const stoker_http offline{
      sizeof(stoker_http), [](const stoker_host* /*self*/, const stoker_http_request* /*request*/,
                              const stoker_http_response** /*response*/, stoker_error* error) {
        has_wanted_network = true;
        error->set(error, "no request is sent without --online", nullptr);
        return stoker_status{STOKER_BAD_INPUT};
      }};
  plugin::Services services(child, job, plugin::Cache::Role::builder);
  services.muted = true;
  services.http = task.online ? nullptr : &offline;
  watch_plugins(services, {"tracker"});

  const config::PluginUse use = config::trackers_of(job.config).at(task.tracker).use;
  child.send(ipc::ProbeActivity{"testing", use.table});
  try {
    try_tracker(use, task.path_options, task.scratch, services);
  } catch (const Failure& failure) {
    send_record(child, finding(use.table, "runs", Verdict::failed, failure.what()));
  }
  if (has_wanted_network) {
    send_record(child, Value::table({{"type", "offline"}, {"table", use.table}}));
  }
}

void test_training(runtime::Runtime& rank) {
  watch_plugins(rank.services(), {"model", "hook"});
  loop::train(rank);
}

}  // namespace stoker::plugin_test
