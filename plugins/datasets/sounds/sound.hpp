// Sound files as a field of float32, [samples] or [channels, samples].
#pragma once

#include <functional>
#include <stoker/plugin.hpp>
#include <vector>

#include "sounds/codec.hpp"

namespace datasets {

// Each end is negative for the file's own.
struct Segment {
  double start = -1;
  double stop = -1;
  bool counts_samples = false;  // at the file's rate, and not seconds
};

class SoundReader {
 public:
  static stoker::OptionList options();
  // `first_rate` gives that of the first file that can be read. Throws if this build can't decode
  // sound.
  SoundReader(const stoker::Context& context, const std::string& field_name,
              const std::function<std::uint64_t()>& first_rate);

  std::uint64_t rate() const { return rate_; }
  stoker::Field field(const std::string& name, const std::string& source) const;
  stoker::Shape measure(std::string_view file, const Segment& segment) const;
  void read(std::string_view file, const Segment& segment, stoker::Sample out, std::size_t field);

 private:
  stoker::Shape shape_for(const Recording& recording, std::uint64_t frames) const;

  std::uint64_t rate_;
  std::size_t channels_;
  std::vector<float> frames_;
  std::vector<float> channel_;
};

// Of the first of `count` files that can be opened. If none can, it throws the first one's fault.
std::uint64_t first_rate_among(std::uint64_t count,
                               const std::function<std::uint64_t(std::uint64_t)>& rate_of);

}  // namespace datasets
