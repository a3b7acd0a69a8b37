#include "storage/journal/output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "foundation/base/checksum.hpp"
#include "foundation/base/text.hpp"

namespace stoker::journal {

Value output_record(const std::string& process, std::uint64_t offset, std::string_view text) {
  return Value::table({{"type", "printed"},
                       {"process", process},
                       {"offset", offset},
                       {"bytes", text.size()},
                       {"xxh3", checksum(text)}});
}

std::optional<std::string> output_in(const Value& record, const RunFolder& folder) {
  const std::string& type = record["type"].text();
  // Release 1.0.0 stored the text in the journal as well.
  if (type == "output") {
    return record["text"].text();
  }
  if (type != "printed") {
    return std::nullopt;
  }
  const os::Fd log(::open(folder.log_of(record["process"].text()).c_str(), O_RDONLY | O_CLOEXEC));
  std::string text(record["bytes"].count(), '\0');
  const ssize_t count =
      TEMP_FAILURE_RETRY(::pread(log.get(), text.data(), text.size(), record["offset"].integer()));
  // The log may have been removed, or cut short by a power failure and then appended to.
  if (count < 0 || checksum(text) != record["xxh3"].text()) {
    return std::nullopt;
  }
  return escape_invalid_utf8(text);
}

}  // namespace stoker::journal
