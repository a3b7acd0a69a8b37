#include "supervisor/output/log.hpp"

#include <fmt/core.h>

#include "foundation/os/clock.hpp"
#include "storage/journal/output.hpp"

namespace stoker::supervisor {

void Log::record(const Value& body) const {
  if (leader != nullptr) {
    leader->queue<FollowerMessage>(ipc::JournalRecord{body});
  } else if (console->show(body) && recorder != nullptr) {
    recorder->record(attempt, body);
    record_findings(recorder->restart_check().observe(body));
  }
}

void Log::record_findings(const std::vector<Value>& records) const {
  for (const Value& finding : records) {
    record(finding);
  }
  if (!records.empty()) {
    recorder->store_restart_check();
  }
}

void Log::show_output(int target, const std::string& text) const {
  if (leader != nullptr) {
    leader->queue<FollowerMessage>(RemoteShown{target, text});
  } else {
    console->pass_through(text, target);
  }
}

void Log::store_output(const std::string& process, const std::string& text) const {
  if (leader != nullptr) {
    leader->queue<FollowerMessage>(RemoteOutput{process, text});
    return;
  }
  if (recorder == nullptr) {
    return;
  }
  const std::uint64_t offset = recorder->append_output(process, text);
  // A tracker's output stays out of the journal, or a tracker that prints its events would loop.
  if (!text.empty() && !process.starts_with("tracker")) {
    record(journal::output_record(process, offset, text));
  }
}

void Log::add_stacks(const std::string& heading, const std::string& text) const {
  if (leader != nullptr) {
    leader->queue<FollowerMessage>(RemoteStacks{heading, text});
    return;
  }
  const std::string entry =
      fmt::format("== {}: {}\n{}\n", os::local_time("%Y-%m-%d %H:%M:%S"), heading, text);
  if (recorder == nullptr) {
    console->pass_through(entry);
    return;
  }
  recorder->append_output("stacks", entry);
  inform("the stacks are in " + (recorder->folder().logs() / "stacks.log").string());
}

bool Log::is_full() const {
  constexpr std::size_t most_unsent_bytes = 4U << 20U;
  return leader != nullptr ? leader->unsent_bytes() > most_unsent_bytes
                           : recorder != nullptr && recorder->is_full();
}

}  // namespace stoker::supervisor
