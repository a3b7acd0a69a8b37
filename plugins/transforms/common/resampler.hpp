#pragma once

#include "common/picture.hpp"
#include "common/taps.hpp"

namespace transforms {

class Resampler {
 public:
  // Appends the resampler's options to the caller's.
  static stoker::OptionList with_options(stoker::OptionList options);
  explicit Resampler(const stoker::Options& options);

  // Throws unless the field is an image.
  stoker::Field describe(stoker::Field field, Size size);
  void apply(const stoker::Edit& edit, Window window, Size size) const;

 private:
  Filter stated_;
  std::vector<std::string> masks_;
  Filter filter_ = Filter::nearest;
};

}  // namespace transforms
