#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "foundation/base/value.hpp"
#include "foundation/os/files.hpp"

namespace stoker::journal {

using MetricVisitor =
    std::function<void(std::uint64_t step, const std::string& name, const Value& value)>;

using RecordVisitor = std::function<void(const Value& record, bool is_undone)>;

// Visits one value per step and name, in order of steps and names, leaving out what a later rewind
// undid. Records of other types go to `visit_other`. Returns the number of damaged lines that it
// skipped.
std::uint64_t visit_surviving_metrics(const os::Path& journal, const MetricVisitor& visit,
                                      const RecordVisitor& visit_other = {});

}  // namespace stoker::journal
