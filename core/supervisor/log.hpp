#pragma once

#include <cstdint>
#include <string>

#include "base/secrets.hpp"
#include "link/channel.hpp"
#include "supervisor/console.hpp"
#include "supervisor/recorder.hpp"

namespace stoker::supervisor {

// Where records go: to the console and, if there is a recorder, to the journal.
struct Log {
  Console* console;
  const Secrets* secrets;
  Recorder* recorder;
  std::uint64_t attempt = 0;

  void record(const Value& body) const {
    if (console->show(body) && recorder != nullptr) {
      recorder->record(attempt, body);
    }
  }
  void inform(const std::string& text) const { record(link::log_record("info", text)); }
  void warn(const std::string& text) const { record(link::log_record("warning", text)); }
};

}  // namespace stoker::supervisor
