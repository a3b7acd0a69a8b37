#include "common/picture.hpp"
#include "vectorised.hpp"

namespace transforms {
namespace {

VECTORISED void mirror_bytes(const std::byte* __restrict from, std::size_t bytes,
                             std::byte* __restrict to) {
  for (std::size_t at = 0; at < bytes; ++at) {
    to[at] = from[bytes - 1 - at];
  }
}

class Flip {
 public:
  static constexpr const char* help = "Flips an image at random.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {Option::real("p", "The probability of flipping the image.")
                .defaults_to("0.5")
                .at_least(0)
                .at_most(1),
            Option::text("direction",
                         R"(The direction of the flip. "horizontal" swaps left and right, and )"
                         R"("vertical" swaps top and bottom.)")
                .words({"horizontal", "vertical"})
                .defaults_to("horizontal")};
  }

  explicit Flip(const stoker::Options& options)
      : chance_(options.get<float>("p")),
        is_vertical_(options.get<std::string>("direction") == "vertical") {}

  bool is_random() const { return chance_ < 1; }

  static stoker::Field describe(const stoker::Field& field) {
    require_picture(field);
    return field;
  }

  void apply(stoker::Rng rng, stoker::Edit edit) const {
    const std::span<const std::byte> input = edit.input_bytes();
    const std::span<std::byte> output = edit.output_bytes(edit.shape());
    if (rng.uniform() >= chance_) {
      std::ranges::copy(input, output.begin());
      return;
    }
    // Each run is reversed piece by piece: a row by its elements, or a plane by its rows.
    const Size size = Size::of(edit.shape());
    const std::size_t piece =
        edit.dtype().bits / 8U * static_cast<std::size_t>(is_vertical_ ? size.width : 1);
    const std::size_t run =
        piece * static_cast<std::size_t>(is_vertical_ ? size.height : size.width);
    for (std::size_t start = 0; start < input.size(); start += run) {
      if (piece == 1) {
        mirror_bytes(&input[start], run, &output[start]);
        continue;
      }
      for (std::size_t at = 0; at < run; at += piece) {
        std::copy_n(&input[start + run - piece - at], piece, &output[start + at]);
      }
    }
  }

 private:
  float chance_;
  bool is_vertical_;
};

}  // namespace
}  // namespace transforms

STOKER_TRANSFORM("flip", transforms::Flip)
