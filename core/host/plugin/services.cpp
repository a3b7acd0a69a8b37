#include "host/plugin/services.hpp"

#include <algorithm>

#include "foundation/base/checksum.hpp"
#include "host/plugin/guarding.hpp"
#include "host/plugin/library.hpp"
#include "host/plugin/shapes.hpp"
#include "ipc/launch.hpp"

namespace stoker::plugin {

namespace {

// The fd is kept for the whole process, since a probe may serve several configs.
const os::Fd& cache_memory() {
  static const os::Fd memory = os::Fd::inherited(ipc::cache_fd);
  return memory;
}

}  // namespace

std::uint64_t stream_key(std::uint64_t seed, const std::string& label) {
  return stoker_random_derive(seed, hash_bytes(label));
}

stoker_task task_of(const ipc::Job& job) { return static_cast<stoker_task>(job.purpose); }

Services::Services(ipc::Child& child, const ipc::Job& job, Cache::Role cache_role)
    : child(&child),
      thread_status(&child.status().main),
      in_python(job.in_python),
      interpreter(job.interpreter),
      seed(job.config["seed"].count()),
      ranks(static_cast<unsigned>(job.config["runtime"]["ranks"].count_or(1))),
      takes_packed(job.takes_packed),
      device{device_type_of(job.config["runtime"]["device"].text()), 0},
      deterministic(job.config["runtime"]["deterministic"].boolean()),
      task(task_of(job)),
      prepared(job.prepared),
      hazards(job.hazards),
      cache(cache_role, cache_memory(), job.cache),
      plugin_log(child),
      load([libraries = job.libraries](const config::PluginUse& use) {
        return plugin::load(libraries[use.plugin].text(), use.kind);
      }) {
  device.device_id =
      device.device_type != kDLCPU ? static_cast<std::int32_t>(child.local_rank()) : 0;
  set_fork_policy(job.config["runtime"]["fork"].text());
}

bool Services::look_at(const std::string& table, std::uint64_t index) const {
  const std::vector<Value>& known = hazards[table].items();
  if (index != ipc::no_sample && std::ranges::count(known, Value(index)) > 0) {
    return false;
  }
  if (child->role() == "probe") {
    thread_status->begin_sample({0, index, 0});
    thread_status->enter(index != ipc::no_sample ? ipc::Phase::reading : ipc::Phase::starting);
  }
  return true;
}

}  // namespace stoker::plugin
