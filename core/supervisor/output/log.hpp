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

// Sends records to the console and, if there is a recorder, to the journal. Nodes other than node 0
// pass everything on to node 0, through `leader`.
struct Log {
  Console* console;
  const Secrets* secrets;
  Recorder* recorder;
  std::uint64_t attempt = 0;
  ipc::Channel* leader = nullptr;
  std::uint64_t reports = 0;  // incident reports filed in this attempt

  void record(const Value& body) const;
  // Logs the records that the recorder's restart check has returned.
  void record_findings(const std::vector<Value>& records) const;
  void inform(const std::string& text) const { record(ipc::log_record("info", text)); }
  void warn(const std::string& text) const { record(ipc::log_record("warning", text)); }
  // These pass on what a child has printed. `target` is our stdout or our stderr.
  void show_output(int target, const std::string& text) const;
  void store_output(const std::string& process, const std::string& text) const;
  // Appends to logs/stacks.log.
  void add_stacks(const std::string& heading, const std::string& text) const;
  // While the log is full, nothing more is read from the children, which blocks them in turn.
  bool is_full() const;
};

}  // namespace stoker::supervisor
