#include "common/fingerprint.hpp"

#include <xxhash.h>

#include "common/bytes.hpp"
#include "common/files.hpp"

namespace datasets {

void Fingerprint::add(std::string_view bytes) {
  hash_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash_);
}

void Fingerprint::add_number(std::uint64_t number) { add(std::to_string(number)); }

void Fingerprint::add_file(std::string_view path) {
  files_ += fmt::format(" +stoker.file={}", path);
}

void Fingerprint::add_sampled(std::string_view bytes, std::string_view path) {
  constexpr std::size_t most_whole_bytes = 256U << 20U;
  constexpr std::size_t block_bytes = 64U << 10U;
  constexpr std::size_t blocks = 256;
  if (bytes.size() <= most_whole_bytes) {
    add(bytes);
    return;
  }
  add_file(path);
  add_number(bytes.size());
  for (const std::uint64_t start : spread_over(bytes.size() - block_bytes + 1, blocks)) {
    request_pages(bytes.substr(start, block_bytes));
    add(bytes.substr(start, block_bytes));
  }
}

void Fingerprint::add_glimpse(const std::string& path, std::uint64_t first, std::uint64_t bytes) {
  constexpr std::uint64_t block_bytes = 4096;
  try {
    const OpenFile file(path);
    bytes = std::min(bytes, file.size() - std::min(first, file.size()));
    add_number(bytes);
    std::string room;
    for (const std::uint64_t start : {std::uint64_t{0}, bytes / 2}) {
      add(file.read(first + start, std::min(block_bytes, bytes - start), room));
    }
  } catch (const stoker::BadInput&) {
    add("unreadable");
  }
}

std::string Fingerprint::text() const { return fmt::format("{:016x}{}", hash_, files_); }

std::vector<std::uint64_t> spread_over(std::uint64_t count, std::uint64_t most) {
  std::vector<std::uint64_t> numbers(std::min(count, most));
  for (std::size_t at = 1; at < numbers.size(); ++at) {
    numbers[at] = (count - 1) * at / (numbers.size() - 1);
  }
  return numbers;
}

}  // namespace datasets
