// How commands reach a live run: as files in its folder. That works from any machine or container
// that shares the folder, and the file's owner says who is asking.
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

// The run's side. Only the holder of its lock may have one.
class Mailbox {
 public:
  // After this start has written config.toml. It drops what was meant for an earlier start.
  explicit Mailbox(RunFolder folder);

  std::vector<Request> collect() const;
  void answer(const Request& request, const Value& reply) const;
  // Replies are left for a moment, for those who are about to read them.
  void clear() const;

 private:
  RunFolder folder_;
  // As the file system shows it, which may not be our uid.
  uid_t owner_;
};

// Nothing if the run is not alive, or ends meanwhile. Throws if it isn't the caller's, or doesn't
// answer.
std::optional<Value> ask_run(const RunFolder& folder, const std::string& command);

}  // namespace stoker::journal
