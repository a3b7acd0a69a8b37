#include <numeric>

#include "common/picture.hpp"

namespace transforms {
namespace {

class Transpose {
 public:
  static constexpr const char* help = "Reorders a field's axes.";

  static stoker::OptionList options() {
    return {
        stoker::Option::integer("axes",
                                "The input's axes in their new order, as for torch.permute. For "
                                "example, [2, 0, 1] puts an image's channels first.")
            .list()
            .required()
            .at_least(0)};
  }

  explicit Transpose(const stoker::Options& options)
      : axes_(options.get<std::vector<std::size_t>>("axes")) {}

  stoker::Field describe(stoker::Field field) const {
    std::vector<std::size_t> all(field.shape.size());
    std::iota(all.begin(), all.end(), 0);
    if (all.empty() || !std::ranges::is_permutation(axes_, all)) {
      throw stoker::BadInput(text_of(field) + "; name each of its axes once, from 0", "axes");
    }
    field.shape = reordered(field.shape);
    field.rate = axes_.back() == all.back() ? field.rate : 0;
    return field;
  }

  void apply(stoker::Rng /*rng*/, stoker::Edit edit) const {
    const std::int64_t element_bytes = edit.dtype().bits / 8;
    stoker::Shape strides(axes_.size());
    std::exclusive_scan(edit.shape().rbegin(), edit.shape().rend(), strides.rbegin(), element_bytes,
                        std::multiplies<>());
    const stoker::Shape shape = reordered(edit.shape());
    std::byte* to = edit.output_bytes(shape).data();
    gather(edit.input_bytes().data(), shape, reordered(strides), element_bytes, to);
  }

 private:
  stoker::Shape reordered(stoker::ShapeView values) const {
    stoker::Shape result(axes_.size());
    std::ranges::transform(axes_, result.begin(), [&](std::size_t axis) { return values[axis]; });
    return result;
  }

  static void gather(const std::byte* from, stoker::ShapeView shape, stoker::ShapeView strides,
                     std::int64_t element_bytes, std::byte*& to) {
    for (std::int64_t at = 0; at < shape.front(); ++at, from += strides.front()) {
      if (shape.size() > 1) {
        gather(from, shape.subspan(1), strides.subspan(1), element_bytes, to);
      } else if (element_bytes == 1) {
        *to++ = *from;
      } else {
        to = std::copy_n(from, element_bytes, to);
      }
    }
  }

  std::vector<std::size_t> axes_;
};

}  // namespace
}  // namespace transforms

STOKER_TRANSFORM("transpose", transforms::Transpose)
