#include "arrays/zip.hpp"

#include "common/bytes.hpp"
#include "common/file_bytes.hpp"
#include "common/words.hpp"

namespace datasets {
namespace {

// A zip header. The offsets of its fields come from PKWARE's APPNOTE.
class ZipRecord {
 public:
  ZipRecord(std::string_view file, std::uint64_t at, std::string_view signature, std::size_t bytes)
      : bytes_(slice(file, at, bytes)) {
    if (!bytes_.starts_with(signature)) {
      refuse("is a damaged zip archive: a header is missing at byte {}; copy or download it again",
             at);
    }
  }

  std::uint64_t number(std::size_t at, std::size_t bytes) const {
    return little_endian(bytes_.substr(at, bytes));
  }

 private:
  std::string_view bytes_;
};

std::string_view directory_of(std::string_view file) {
  constexpr std::size_t end_bytes = 22;
  constexpr std::size_t locator_bytes = 20;
  const std::size_t from = file.size() - std::min<std::size_t>(file.size(), end_bytes + UINT16_MAX);
  const std::size_t found = file.substr(from).rfind("PK\x05\x06");
  if (found == std::string_view::npos) {
    refuse_truncated("its zip directory is missing");
  }
  const std::size_t at = from + found;
  if (at >= locator_bytes && file.substr(at - locator_bytes).starts_with("PK\x06\x07")) {
    const ZipRecord locator(file, at - locator_bytes, "PK\x06\x07", locator_bytes);
    const ZipRecord end(file, locator.number(8, 8), "PK\x06\x06", 56);
    return slice(file, end.number(48, 8), end.number(40, 8));
  }
  const ZipRecord end(file, at, "PK\x05\x06", end_bytes);
  return slice(file, end.number(16, 4), end.number(12, 4));
}

// Numbers that don't fit 32 bits are in the extra field of kind 1, in this order.
void widen(std::string_view extra, std::initializer_list<std::uint64_t*> numbers) {
  while (extra.size() >= 4) {
    std::string_view values = slice(extra, 4, little_endian(extra.substr(2, 2)));
    const bool is_wide = little_endian(extra.substr(0, 2)) == 1;
    extra.remove_prefix(4 + values.size());
    for (std::uint64_t* number : numbers) {
      if (is_wide && *number == UINT32_MAX) {
        *number = little_endian(slice(values, 0, 8));
        values.remove_prefix(8);
      }
    }
  }
}

}  // namespace

std::vector<ZipMember> parse_zip(std::string_view file) {
  constexpr std::size_t entry_bytes = 46;
  constexpr std::size_t local_bytes = 30;
  constexpr std::uint64_t deflated = 8;
  std::vector<ZipMember> members;
  const std::string_view directory = directory_of(file);
  for (std::uint64_t at = 0; at < directory.size();) {
    const ZipRecord entry(directory, at, "PK\x01\x02", entry_bytes);
    const std::string_view name = slice(directory, at + entry_bytes, entry.number(28, 2));
    const std::string_view extra =
        slice(directory, at + entry_bytes + name.size(), entry.number(30, 2));
    at += entry_bytes + name.size() + extra.size() + entry.number(32, 2);

    const std::uint64_t method = entry.number(10, 2);
    if ((entry.number(8, 2) & 1U) != 0 || (method != 0 && method != deflated)) {
      refuse("has {} encrypted, or compressed otherwise than by deflate; save it with numpy.savez",
             in_quotes(name));
    }
    std::uint64_t stored = entry.number(20, 4);
    std::uint64_t bytes = entry.number(24, 4);
    std::uint64_t start = entry.number(42, 4);
    widen(extra, {&bytes, &stored, &start});
    const ZipRecord local(file, start, "PK\x03\x04", local_bytes);
    members.push_back(
        {std::string(name),
         slice(file, start + local_bytes + local.number(26, 2) + local.number(28, 2), stored),
         method == deflated, bytes, static_cast<std::uint32_t>(entry.number(16, 4))});
    if (method == deflated ? bytes / highest_deflate_ratio > stored : bytes != stored) {
      refuse("is a damaged zip archive: {} can't hold {} bytes; copy or download it again",
             in_quotes(name), bytes);
    }
  }
  return members;
}

}  // namespace datasets
