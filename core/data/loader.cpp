#include "data/loader.hpp"

#include "data/batch_maker.hpp"
#include "data/plan.hpp"

namespace stoker::data {

void run_loader(link::Child& child) {
  link::Post& post = child.board().loaders.at(child.number());
  const Plan plan(child.job());
  plugin::Services services(child, post, child.job(), plugin::Cache::Role::reader);
  Ring ring = Ring::inherited(plan.ring);
  BatchMaker maker(plan, services);
  post.enter(link::Phase::idle);
  while (const auto slot = ring.claim(child.number())) {
    maker.fill(ring.slot(*slot));
    post.enter(link::Phase::idle);
    ring.deliver(*slot);
  }
  post.enter(link::Phase::exiting);
}

}  // namespace stoker::data
