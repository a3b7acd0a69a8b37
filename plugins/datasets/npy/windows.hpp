// Reads windows from a flat file of tokens. x is a window, and y is x shifted by one token.
#pragma once

#include "npy/source.hpp"

namespace datasets {

class TokenWindows {
 public:
  explicit TokenWindows(const stoker::Context& context);

  const ArraySource& source() const { return source_; }
  stoker::Fields fields() const;
  std::uint64_t size() const { return (source_.array().rows() - window_ - 1) / stride_ + 1; }
  // With stride == window, a window's last target is only an input of the next, which is no leak.
  std::uint64_t overlap() const { return stride_ < window_ ? window_ / stride_ : 0; }
  void read(std::uint64_t index, stoker::Sample out) const;

 private:
  ArraySource source_;
  std::uint64_t window_;
  std::uint64_t stride_;
  std::int64_t vocabulary_;
};

}  // namespace datasets
