#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace datasets {

// Checkpoints store it, so how its number is taken can't change.
class Fingerprint {
 public:
  void add(std::string_view bytes);
  void add_number(std::uint64_t number);
  // Adds all bytes up to 256 MiB. Of more, it adds their number, 256 blocks, and their file.
  void add_sampled(std::string_view bytes, std::string_view path);
  // Has the host watch a file of which only parts are added here.
  void add_file(std::string_view path);
  // Its size, and some bytes from its start and its middle. A bad file is left to be met later.
  void add_glimpse(const std::string& path, std::uint64_t first = 0,
                   std::uint64_t bytes = UINT64_MAX);

  std::uint64_t number() const { return hash_; }
  std::string text() const;

 private:
  std::uint64_t hash_ = 0;
  std::string files_;
};

// At most `most` of the numbers below `count`, evenly spread, with the first and the last.
std::vector<std::uint64_t> spread_over(std::uint64_t count, std::uint64_t most);

}  // namespace datasets
