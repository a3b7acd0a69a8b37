#include "npy/windows.hpp"

#include "common/bytes.hpp"

namespace datasets {
namespace {

std::optional<ElementType> raw_type_of(const stoker::Options& options) {
  for (const DLDataType dtype : {stoker::u8, stoker::u16, stoker::dtype_of<std::uint32_t>,
                                 stoker::i16, stoker::i32, stoker::i64}) {
    if (options.get<std::string>("dtype", "") == stoker::dtype_text(dtype)) {
      return ElementType{dtype};
    }
  }
  return std::nullopt;
}

}  // namespace

TokenWindows::TokenWindows(const stoker::Context& context)
    : source_(context.options.get<std::string>("tokens"), "tokens", "tokens", context.host,
              raw_type_of(context.options)),
      window_(context.options.get<std::uint64_t>("window", 0)),
      stride_(context.options.get("stride", window_)),
      vocabulary_(context.options.get<std::int64_t>("classes", 0)) {
  const Array& tokens = source_.array();
  if (!tokens.type().is_integer() || tokens.shape().size() != 1) {
    throw stoker::BadInput(
        fmt::format("{} holds {} {}; give a flat array of integers", source_.path(),
                    stoker::dtype_text(tokens.type().dtype), stoker::shape_text(tokens.shape())),
        "tokens");
  }
  if (window_ == 0 || window_ >= tokens.rows()) {
    throw stoker::BadInput(fmt::format("{} has {} tokens; set `window` to fewer than that",
                                       source_.path(), tokens.rows()),
                           "window");
  }
}

stoker::Fields TokenWindows::fields() const {
  const stoker::Shape shape{static_cast<std::int64_t>(window_)};
  return {{"x", stoker::i64, shape, 0, source_.path()},
          {"y", stoker::i64, shape, vocabulary_, source_.path()}};
}

void TokenWindows::read(std::uint64_t index, stoker::Sample out) const {
  const Array& tokens = source_.array();
  const std::uint64_t first = index * stride_;
  source_.expect_read(first * tokens.row_bytes(), (window_ + 1) * tokens.row_bytes());
  const std::span<std::int64_t> x = out.field<std::int64_t>(0);
  const std::span<std::int64_t> y = out.field<std::int64_t>(1);
  for (std::uint64_t at = 0; at <= window_; ++at) {
    const std::int64_t token = tokens.integer_at(first + at);
    if (vocabulary_ > 0 && (token < 0 || token >= vocabulary_)) {
      refuse("token {} is {}, and classes = {} allows 0 to {}; check `dtype`, or raise that",
             first + at, token, vocabulary_, vocabulary_ - 1);
    }
    (at < window_ ? x[at] : y.back()) = token;
  }
  std::ranges::copy(x.subspan(1), y.begin());
}

}  // namespace datasets
