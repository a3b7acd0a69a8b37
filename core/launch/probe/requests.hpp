// What the supervisor asks of the probe. The probe answers each request with a ProbeAnswer or a
// Failure. Before that, it may send log records and ProbeActivity.
#pragma once

#include <string>
#include <variant>

#include "ipc/job.hpp"

namespace stoker::probe {

// The answer is a text that holds the library's plugins, as a packed vector of PluginInfo.
struct Describe {
  std::string library;
  STOKER_MEMBERS(library)
};
// survey.hpp describes the answer.
struct Survey {
  std::string device;
  std::string library;  // "" if there is no model
  bool with_nccl;
  STOKER_MEMBERS(device, library, with_nccl)
};
// The answer has "sets", "cache", "prepared", "metrics", "versions", "clone" and "problems".
struct Inspect {
  ipc::Job job;
  STOKER_MEMBERS(job)
};
// The probe runs the job's task, which reports in records of its own.
struct RunTask {
  ipc::Job job;

  STOKER_MEMBERS(job)
};

using Request = std::variant<Describe, Survey, Inspect, RunTask>;

}  // namespace stoker::probe
