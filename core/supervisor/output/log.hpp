#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "foundation/base/secrets.hpp"
#include "ipc/channel.hpp"
#include "supervisor/nodes/node_messages.hpp"
#include "supervisor/output/console.hpp"
#include "supervisor/output/recorder.hpp"

namespace stoker::supervisor {

// Where records go: to the console and, if there is a recorder, to the journal. Other nodes than
// the first pass everything on to that one.
struct Log {
  Console* console;
  const Secrets* secrets;
  Recorder* recorder;
  std::uint64_t attempt = 0;
  ipc::Channel* leader = nullptr;
  std::uint64_t reports = 0;  // of this attempt

  void record(const Value& body) const;
  // These are the records that the recorder's restart check has returned.
  void record_findings(const std::vector<Value>& records) const;
  void inform(const std::string& text) const { record(ipc::log_record("info", text)); }
  void warn(const std::string& text) const { record(ipc::log_record("warning", text)); }
  // What a child has printed.
  void add_output(const std::string& process, const std::string& text) const;
  // To logs/stacks.log.
  void add_stacks(const std::string& heading, const std::string& text) const;
  // While this holds, nothing more is taken from the children, which holds them up in turn.
  bool is_full() const;
};

}  // namespace stoker::supervisor
