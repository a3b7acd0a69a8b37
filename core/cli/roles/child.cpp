#include "cli/roles/child.hpp"

#include <map>

#include "data/ring/loader.hpp"
#include "foundation/base/overloaded.hpp"
#include "host/plugin/interpreter.hpp"
#include "host/plugin/relay.hpp"
#include "host/tracking/follower.hpp"
#include "launch/probe/probe.hpp"
#include "rank/loop/tasks.hpp"
#include "tools/doctor/suite.hpp"
#include "tools/plugin_test/checks/tasks.hpp"

namespace stoker::roles {
namespace {

void run_task(ipc::Child& child, const ipc::Job& job) {
  using namespace ipc::task;
  std::optional<runtime::Runtime> rank;
  std::visit(
      Overloaded{[&](Train) { loop::train(rank.emplace(child)); },
                 [&](const Evaluate& task) { loop::evaluate(rank.emplace(child), task); },
                 [&](const Export& task) { loop::export_weights(rank.emplace(child), task); },
                 [&](BenchData) { loop::bench_data(rank.emplace(child)); },
                 [&](CheckHardware task) { doctor::run_suite(child, task); },
                 [&](TestTraining) { plugin_test::test_training(rank.emplace(child)); },
                 [&](TestSet task) { plugin_test::test_set(child, job, task); },
                 [&](const TestTracker& task) { plugin_test::test_tracker(child, job, task); }},
      job.task);
}

}  // namespace

void run_child(const std::string& role, unsigned number, pid_t supervisor) {
  const std::map<std::string, void (*)(ipc::Child&)> roles{
      {"probe", [](ipc::Child& child) { probe::run_probe(child, run_task); }},
      {"rank", [](ipc::Child& child) { run_task(child, child.job()); }},
      {"loader", data::run_loader},
      {"tracker", tracking::run_tracker}};
  // Signal handlers and plugins' threads may use this until the very end, so it is never destroyed.
  static auto& child = *new ipc::Child(role, number, supervisor);
  try {
    plugin::Relay::start(child);
    roles.at(role)(child);
  } catch (const std::exception& thrown) {
    child.send(as_failure(thrown));
  }
  if (const stoker_interpreter* python = plugin::interpreter();
      python != nullptr && child.has_completed()) {
    python->note_completion();
  }
  child.status().main.enter(ipc::Phase::exiting);
}

}  // namespace stoker::roles
