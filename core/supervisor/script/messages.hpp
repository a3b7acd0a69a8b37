// A script's processes append their messages to shared memory, so they never wait, and a message
// outlives its sender. Each is a JSON list on a line of its own:
//
//   ["scalar", STEP, NAME, VALUE]               ["log", LEVEL, TEXT]
//   ["text", STEP, NAME, TEXT]                  ["notice", KIND, SIGNAL, LIBRARY]
//   ["image", STEP, NAME, FILE, WIDTH, HEIGHT]  ["error", PID, TEXT, IS_VICTIM]
//   ["file", STEP, NAME, FILE]                  ["resumed", STEP]
//   ["versions", {NAME: VERSION}]               ["code", [PATH]]
//   ["loss", STEP, VALUE]                       ["restored", STEP, IS_NONDETERMINISTIC]
//   ["part", {as in event::ScriptPart}]         ["can_save", BOOLEAN]
//   ["hyperparameters", {DOTTED_KEY: SCALAR}]   ["snapshot", {as in ipc::SnapshotTaken}]
#pragma once

#include <map>
#include <optional>

#include "supervisor/nodes/node_messages.hpp"
#include "supervisor/output/log.hpp"

namespace stoker::supervisor {

// An exception that has ended a Python process.
struct ScriptError {
  pid_t pid;
  std::string text;
  bool is_victim;  // it has lost contact with another rank, or its child has failed
};

class ScriptMessages {
 public:
  // The messages that are not for the journal.
  struct News {
    std::vector<ScriptError> errors;
    std::vector<NodeEvent> events;
    std::vector<std::string> source_files;
  };

  explicit ScriptMessages(const Log& log);

  const os::Fd& fd() const { return memory_; }

  News read(bool to_the_end);

  // Returns the latest request for a checkpoint that a rank has written its part of, or 0.
  std::uint64_t saved_request() const { return saved_request_; }

 private:
  void handle(const std::vector<Value>& message, News& news);
  void record(Value body);
  void add_scalar(std::uint64_t step, const std::string& name, double value);
  void record_scalars();

  const Log* log_;
  os::Fd memory_;
  off_t offset_ = 0;
  std::uint64_t saved_request_ = 0;
  std::string unfinished_;
  Value scalars_;  // the record of the latest step, which more scalars may join
  std::uint64_t latest_step_ = 0;
  std::map<std::string, double> values_of_step_;
};

}  // namespace stoker::supervisor
