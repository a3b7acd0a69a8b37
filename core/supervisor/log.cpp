#include "supervisor/log.hpp"

#include <fmt/core.h>

#include "os/clock.hpp"

namespace stoker::supervisor {

void Log::record(const Value& body) const {
  if (leader != nullptr) {
    leader->queue(Value::table({{"type", "record"}, {"body", body}}));
  } else if (console->show(body) && recorder != nullptr) {
    recorder->record(attempt, body);
  }
}

void Log::add_output(const std::string& process, std::string text) const {
  const Value body = Value::table({{"type", "output"}, {"process", process}, {"text", text}});
  if (leader != nullptr) {
    leader->queue(body);
    return;
  }
  console->pass_through(text);
  if (recorder == nullptr) {
    return;
  }
  // A tracker that prints what it gets would feed itself for ever.
  if (!text.empty() && !process.starts_with("tracker")) {
    record(body);
  }
  recorder->append_output(process, std::move(text));
}

void Log::add_stacks(const std::string& heading, const std::string& text) const {
  if (leader != nullptr) {
    leader->queue(Value::table({{"type", "logged_stacks"}, {"heading", heading}, {"text", text}}));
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

bool Log::adopt(const Value& message) const {
  const std::string& type = message["type"].text();
  if (type == "record") {
    record(message["body"]);
  } else if (type == "output") {
    add_output(message["process"].text(), message["text"].text());
  } else if (type == "logged_stacks") {
    add_stacks(message["heading"].text(), message["text"].text());
  } else {
    return false;
  }
  return true;
}

bool Log::is_full() const {
  constexpr std::size_t most_unsent_bytes = 4U << 20U;
  return leader != nullptr ? leader->unsent_bytes() > most_unsent_bytes
                           : recorder != nullptr && recorder->is_full();
}

}  // namespace stoker::supervisor
