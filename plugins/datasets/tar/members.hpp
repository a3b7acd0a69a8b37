// Turns the files of one ending into a field.
#pragma once

#include <optional>

#include "images/image.hpp"
#include "sounds/sound.hpp"
#include "tar/catalogue.hpp"

namespace datasets {

class MemberReader {
 public:
  MemberReader(const stoker::Context& context, Catalogue& catalogue, std::size_t number);

  const stoker::Field& field() const { return field_; }

  stoker::Shape measure(std::uint64_t sample) const;
  std::int64_t label(std::uint64_t sample) const;
  void read(std::uint64_t sample, stoker::Sample out);

 private:
  template <class Body>
  auto with_file(std::uint64_t sample, Body body) const;
  void declare_array();

  Catalogue* catalogue_;
  std::size_t number_;
  Content content_;
  stoker::Field field_;
  std::optional<ImageReader> images_;
  std::optional<SoundReader> sounds_;
};

}  // namespace datasets
