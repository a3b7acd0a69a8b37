// Commands reach a live run as files in its folder. That works from any machine or container that
// shares the folder, and the file's owner shows who is asking.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "storage/journal/run_folder.hpp"

namespace stoker::journal {

struct Request {
  std::string id;
  std::string command;  // "stop" or "stacks"
  bool from_owner = false;
};

// The run's end of the mailbox. Only the holder of the run's lock may create one.
class Mailbox {
 public:
  // Create the mailbox after writing config.toml. It drops requests meant for an earlier start.
  explicit Mailbox(RunFolder folder);

  std::vector<Request> collect() const;
  void answer(const Request& request, const Value& reply) const;
  // Removes all requests and replies, after a short wait for clients to read their replies.
  void clear() const;

 private:
  RunFolder folder_;
  // This is the owner as the file system reports it, which may differ from this process's uid.
  uid_t owner_;
};

// Sends a command and returns the reply, or nothing if the run is not alive or ends meanwhile.
// Throws if the run belongs to another user, or doesn't answer.
std::optional<Value> ask_run(const RunFolder& folder, const std::string& command);

}  // namespace stoker::journal
