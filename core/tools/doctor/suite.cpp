#include "tools/doctor/suite.hpp"

#include <fmt/core.h>

#include <optional>

#include "rank/device/kinds.hpp"
#include "tools/doctor/collectives.hpp"
#include "tools/doctor/copies.hpp"

namespace stoker::doctor {

void run_suite(ipc::Child& child, const ipc::task::CheckHardware& task) {
  const Value& runtime = child.job().config["runtime"];
  ipc::ThreadStatus& thread_status = child.status().main;
  std::optional<device::Device> device;
  if (runtime["device"] != Value("cpu")) {
    device.emplace(device::open_driver(runtime["device"].text(), child.local_rank()),
                   thread_status);
  }
  collective::World world(child, static_cast<unsigned>(runtime["ranks"].count()),
                          device ? &*device : nullptr);

  Value result;
  const auto note = [&](const std::string& name, const std::string& own_problem) {
    std::string problem;
    unsigned rank = 0;
    for (const std::string& each : world.finish(world.begin_exchange(own_problem))) {
      problem =
          problem.empty() && !each.empty() ? fmt::format("on rank {}, {}", rank, each) : problem;
      ++rank;
    }
    result.slot("checks").set(name, problem);
    thread_status.enter(ipc::Phase::training);
  };
  if (device) {
    note("memory starts as zeros, and returns what was uploaded", check_transfers(*device));
    note("conversion and normalisation", check_normalisation(*device));
    note("no buffer is reused too soon", check_reuse(*device));
    // Only rank 0 measures, so that the other ranks don't compete for its bus.
    if (world.rank() == 0) {
      result.set("bare_bytes_per_s", bare_copy_speed(*device));
      result.set("ring_bytes_per_s", ring_copy_speed(*device));
    }
    if (runtime["device"] != Value("cuda") || task.has_nccl) {
      world.link_devices();
    }
  }
  Collectives collectives(world, device ? &*device : nullptr);
  note("all-reduce", collectives.check_all_reduce());
  note("broadcast", collectives.check_broadcast());
  note("all-gather", collectives.check_all_gather());
  note("several collectives at once, and a barrier", collectives.check_overlap());
  world.final_barrier();
  child.send(ipc::Finished{.result = result});
}

}  // namespace stoker::doctor
