#include "data/loader.hpp"

#include "data/batch_maker.hpp"
#include "data/plan.hpp"
#include "plugin/relay.hpp"

namespace stoker::data {

void run_loader(link::Child& child) {
  link::Post& post = child.seat().main;
  const Plan plan(child.job());
  plugin::Services services(child, child.job(), plugin::Cache::Role::reader);
  Ring ring = Ring::inherited(plan.ring);
  BatchMaker maker(plan, services, ring);
  post.enter(link::Phase::idle);
  try {
    while (const auto slot = ring.claim(child.number())) {
      services.logbook.set_step(child.board().step);
      maker.fill(ring.slot(*slot));
      post.enter(link::Phase::idle);
      ring.deliver(*slot);
      if (services.logbook.flush()) {
        child.channel().flush();
      }
    }
  } catch (const std::exception& thrown) {
    // Before the plugins are destroyed, which may take long, or crash.
    child.send(as_failure(thrown));
  }
  plugin::Relay::of_this_process().shut_down();
}

}  // namespace stoker::data
