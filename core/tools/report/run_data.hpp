// What a report shows of one run, from one reading of its journal.
#pragma once

#include "foundation/base/value.hpp"

namespace stoker::report {

// `overview` is as review::overview_of gives it. The result is about `most_bytes` of JSON at most.
// What can't be read is named in its "notes".
Value run_data_of(const Value& overview, std::size_t most_bytes);

}  // namespace stoker::report
