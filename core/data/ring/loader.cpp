#include "data/ring/loader.hpp"

#include "data/order/plan.hpp"
#include "data/pipeline/batch_maker.hpp"
#include "host/plugin/relay.hpp"

namespace stoker::data {

void run_loader(ipc::Child& child) {
  ipc::ThreadStatus& thread_status = child.status().main;
  const Plan plan(child.job());
  plugin::Services services(child, child.job(), plugin::Cache::Role::reader);
  Ring ring = Ring::inherited(plan.ring);
  BatchMaker maker(plan, services, ring);
  thread_status.enter(ipc::Phase::idle);
  try {
    while (const auto slot = ring.claim(child.number())) {
      services.plugin_log.set_step(child.board().step);
      maker.fill(ring.slot(*slot));
      thread_status.enter(ipc::Phase::idle);
      ring.deliver(*slot);
      if (services.plugin_log.flush()) {
        child.channel().flush();
      }
    }
  } catch (const std::exception& thrown) {
    // Report the failure before the plugins are destroyed, which may take long or crash.
    child.send(as_failure(thrown));
  }
  plugin::Relay::of_this_process().shut_down();
}

}  // namespace stoker::data
