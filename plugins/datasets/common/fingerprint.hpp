#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace datasets {

// Checkpoints store fingerprints, so the way in which they are computed must never change.
class Fingerprint {
 public:
  void add(std::string_view bytes);
  void add_number(std::uint64_t number);
  // Adds all bytes if there are at most 256 MiB. Otherwise adds the size, 256 blocks and the file.
  void add_sampled(std::string_view bytes, std::string_view path);
  // Asks the host to watch a file for changes, since only parts of it are hashed here.
  void add_file(std::string_view path);
  // Adds a file's size, and blocks from its start and middle. A bad file fails later, when read.
  void add_glimpse(const std::string& path, std::uint64_t first = 0,
                   std::uint64_t bytes = UINT64_MAX);

  std::uint64_t number() const { return hash_; }
  std::string text() const;

 private:
  std::uint64_t hash_ = 0;
  std::string files_;
};

// Returns at most `most` evenly spread numbers below `count`, including 0 and count - 1.
std::vector<std::uint64_t> spread_over(std::uint64_t count, std::uint64_t most);

}  // namespace datasets
