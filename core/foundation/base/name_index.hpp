#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

// Finds the items of a growing vector by name in constant time. The index holds only positions, so
// it is cheap to copy, and it allocates nothing for the few items that most vectors have.
template <class Item>
class NameIndex {
 public:
  using Name = std::string Item::*;

  // Returns items.size() if no item has that name.
  std::size_t find(const std::vector<Item>& items, Name member, std::string_view name) const {
    if (buckets_.empty()) {
      std::size_t at = 0;
      while (at < items.size() && items[at].*member != name) {
        ++at;
      }
      return at;
    }
    const std::uint32_t found = buckets_[bucket_of(items, member, name)];
    return found == empty ? items.size() : found;
  }

  // The caller must call this whenever it has appended items.
  void update(const std::vector<Item>& items, Name member) {
    constexpr std::size_t most_unindexed = 16;
    if (items.size() <= most_unindexed) {
      return;
    }
    if (buckets_.size() < 2 * items.size()) {
      buckets_.assign(std::bit_ceil(4 * items.size()), empty);
      indexed_ = 0;
    }
    for (; indexed_ < items.size(); ++indexed_) {
      buckets_[bucket_of(items, member, items[indexed_].*member)] = indexed_;
    }
  }

 private:
  static constexpr std::uint32_t empty = UINT32_MAX;

  std::size_t bucket_of(const std::vector<Item>& items, Name member, std::string_view name) const {
    const std::size_t mask = buckets_.size() - 1;
    std::size_t bucket = std::hash<std::string_view>()(name) & mask;
    while (buckets_[bucket] != empty && items[buckets_[bucket]].*member != name) {
      bucket = (bucket + 1) & mask;
    }
    return bucket;
  }

  std::vector<std::uint32_t> buckets_;
  std::uint32_t indexed_ = 0;
};

}  // namespace stoker
