#include "roles/child.hpp"

#include <map>

#include "conformance/suite.hpp"
#include "data/loader.hpp"
#include "link/child.hpp"
#include "plugin/relay.hpp"
#include "probe/probe.hpp"
#include "track/follower.hpp"
#include "train/rank.hpp"

namespace stoker::roles {

void play_child(const std::string& role, unsigned number, pid_t supervisor) {
  const std::map<std::string, void (*)(link::Child&)> roles{{"probe", probe::run_probe},
                                                            {"rank", train::run_rank},
                                                            {"loader", data::run_loader},
                                                            {"tracker", track::run_tracker}};
  // Never destroyed: signal handlers and plugins' threads may use it until the very end.
  static auto& child = *new link::Child(role, number, supervisor);
  try {
    plugin::Relay::start(child);
    !child.job().conformance.is_null() ? conformance::run_suite(child) : roles.at(role)(child);
  } catch (const std::exception& thrown) {
    child.send(as_failure(thrown));
  }
  child.seat().main.enter(link::Phase::exiting);
}

}  // namespace stoker::roles
