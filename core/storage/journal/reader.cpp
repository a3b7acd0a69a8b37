#include "storage/journal/reader.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "foundation/base/json.hpp"

namespace stoker::journal {

Reader::Reader(const os::Path& path) : file_(path, O_RDONLY), file_bytes_(file_.size()) {}

void Reader::seek(std::uint64_t offset) {
  ::lseek(file_.fd().get(), static_cast<off_t>(offset), SEEK_SET);
  buffer_.clear();
  consumed_ = 0;
  whole_bytes_ = offset;
  damaged_lines_ = 0;
}

void Reader::read_up_to(std::uint64_t bytes) { file_bytes_ = std::min(bytes, file_.size()); }

void Reader::skip_to_last(std::uint64_t bytes) {
  if (bytes >= file_bytes_) {
    seek(0);
  } else {
    seek(file_bytes_ - bytes - 1);
    next_line();
  }
}

std::optional<std::string_view> Reader::next_line() {
  constexpr std::uint64_t piece = 65536;
  std::size_t end = buffer_.find('\n', consumed_);
  while (end == std::string::npos) {
    buffer_.erase(0, std::exchange(consumed_, 0));
    const std::size_t searched = buffer_.size();
    const std::uint64_t left = file_bytes_ - std::min(file_bytes_, whole_bytes_ + searched);
    if (!file_.read_more(buffer_, std::min(piece, left))) {
      return std::nullopt;
    }
    end = buffer_.find('\n', searched);
  }
  const std::string_view line = std::string_view(buffer_).substr(consumed_, end - consumed_);
  consumed_ = end + 1;
  record_offset_ = whole_bytes_;
  whole_bytes_ += line.size() + 1;
  return line;
}

std::optional<Value> Reader::next_if(const std::function<bool(std::string_view)>& is_wanted) {
  while (const auto line = next_line()) {
    if (!is_wanted(*line)) {
      continue;
    }
    if (std::optional<Value> record = parse_sealed_json(*line)) {
      return record;
    }
    ++damaged_lines_;
  }
  return std::nullopt;
}

std::optional<Value> Reader::next(std::string_view type) {
  const std::string marker = type.empty() ? "" : fmt::format(R"("type":"{}")", type);
  const auto is_marked = [&](std::string_view line) {
    return line.find(marker) != std::string_view::npos;
  };
  while (std::optional<Value> record = next_if(is_marked)) {
    if (type.empty() || (*record)["type"].text_or("") == type) {
      return record;
    }
  }
  return std::nullopt;
}

}  // namespace stoker::journal
