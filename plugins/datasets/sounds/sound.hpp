// Reads sound files as a float32 field of shape [samples] or [channels, samples].
#pragma once

#include <functional>
#include <stoker/plugin.hpp>
#include <vector>

#include "sounds/codec.hpp"

namespace datasets {

// A negative start or stop means the start or the end of the file.
struct Segment {
  double start = -1;
  double stop = -1;
  bool counts_samples = false;  // in samples at the file's rate, not seconds
};

class SoundReader {
 public:
  static stoker::OptionList options();
  // `first_rate` returns the first readable file's rate. Throws if this build can't decode sound.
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

// Returns the rate of the first surveyed file that opens. If none does, throws file 0's error.
std::uint64_t first_rate_among(std::uint64_t count,
                               const std::function<std::uint64_t(std::uint64_t)>& rate_of);

}  // namespace datasets
