#include "ipc/banned_samples.hpp"

#include <cerrno>

#include "foundation/base/json.hpp"
#include "foundation/os/memory.hpp"

namespace stoker::ipc {

void ban_sample(const os::Fd& memory, const SampleId& sample, const std::string& reason) {
  const Value ban = Value::table(
      {{"set", sample.set}, {"index", sample.index}, {"pass", sample.pass}, {"reason", reason}});
  if (!os::write_fully(memory.get(), to_json(ban) + "\n")) {
    throw os::system_failure("note a bad sample", errno);
  }
}

void BannedSamples::catch_up() {
  const os::Mapping mapping(*memory_, 0, os::shared_memory_size(*memory_), os::Access::read,
                            "the list of bad samples");
  const std::string_view lines = mapping.bytes();
  for (std::size_t end = 0; (end = lines.find('\n', read_bytes_)) != std::string_view::npos;
       read_bytes_ = end + 1) {
    const Value ban = parse_json(lines.substr(read_bytes_, end - read_bytes_)).value();
    reasons_[{ban["set"].count(), ban["index"].count(), ban["pass"].count()}] =
        ban["reason"].text();
  }
}

const std::string* BannedSamples::find(const SampleId& sample) const {
  const auto first = reasons_.lower_bound({sample.set, sample.index, 0});
  return first != reasons_.end() && first->first <= sample ? &first->second : nullptr;
}

}  // namespace stoker::ipc
