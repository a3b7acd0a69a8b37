// A catalogue says where in the shards each field of each sample is.
#pragma once

#include <stoker/plugin.hpp>

#include "common/file_bytes.hpp"
#include "common/index.hpp"

namespace datasets {

enum class Content : std::int64_t { image, sound, array, label, bytes };

class Catalogue {
 public:
  struct Place {
    std::uint64_t first;  // 0 if the sample lacks the field
    std::uint64_t bytes;
  };

  explicit Catalogue(const stoker::Context& context);

  std::uint64_t samples() const { return keys_.size(); }
  std::size_t fields() const { return names_.size(); }
  std::string_view name_of(std::size_t field) const { return names_[field]; }
  Content content_of(std::size_t field) const { return contents_[field]; }
  // Returns the counted classes for the field y. Returns 0 for other fields or with `classes` set.
  std::int64_t classes_of(std::size_t field) const { return classes_[field]; }

  std::string source() const;
  std::string sample_name(std::uint64_t sample) const;

  // The result is valid until the next call. Throws if the sample lacks the field.
  std::string_view read(std::uint64_t sample, std::size_t field);

  std::string fingerprint();

 private:
  std::size_t shard_of(std::uint64_t sample) const;

  Texts shards_;
  std::vector<std::string_view> unpacked_;  // by shard; empty unless it is gzipped
  Texts names_;
  Texts endings_;
  std::span<const Content> contents_;
  std::span<const std::int64_t> classes_;
  std::span<const Place> places_;
  std::span<const std::uint64_t> ends_;  // where each shard's samples end
  Texts keys_;
  std::string_view layout_;  // the part of the index that doesn't say where the shards are
  std::string room_;
};

}  // namespace datasets
