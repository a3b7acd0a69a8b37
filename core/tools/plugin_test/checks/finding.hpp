// The records in which the plugin tester's checks report. driver/findings.cpp lists the checks.
#pragma once

#include "ipc/child.hpp"

namespace stoker::plugin_test {

enum class Verdict : std::uint8_t { ok, untested, note, failed };

inline Value finding(const std::string& table, std::string_view check, Verdict verdict,
                     const std::string& text = "") {
  return Value::table({{"type", "finding"},
                       {"table", table},
                       {"check", check},
                       {"verdict", static_cast<int>(verdict)},
                       {"text", text}});
}

// The record is sent at once, since the plugin may crash next.
inline void send_record(ipc::Child& child, const Value& record) {
  child.record(record);
  child.channel().flush();
}

}  // namespace stoker::plugin_test
