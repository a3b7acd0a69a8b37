// The journal's records in words, as the console and `stoker logs` show them.
#pragma once

#include <string>

#include "foundation/base/value.hpp"

namespace stoker::journal {

// Formats a log message, an incident, a skipped sample or an evaluation. Returns "" for the rest.
std::string record_text(const Value& record, bool with_stack = true);

inline bool is_scripts_progress(const Value& record) { return !record.has("samples_per_s"); }

std::string progress_text(const Value& record);

// Returns text like "valid/loss 0.3412  valid/samples 10000".
std::string metrics_text(const Value& metrics);

}  // namespace stoker::journal
