#include <cmath>

#include "common/resampler.hpp"

namespace transforms {
namespace {

struct Range {
  double low;
  double high;

  Range(const stoker::Options& options, const char* name) {
    const auto ends = options.get<std::vector<double>>(name);
    if (ends.size() != 2 || ends[0] <= 0 || ends[0] > ends[1]) {
      throw stoker::BadInput("give [lowest, highest], both above 0", name);
    }
    low = ends[0];
    high = ends[1];
  }
};

class RandomResizedCrop {
 public:
  static constexpr const char* help =
      "Crops a random part of an image and resizes it, as torchvision's RandomResizedCrop does.";

  static stoker::OptionList options() {
    using stoker::Option;
    return Resampler::with_options(
        {size_option("The output size, as [height, width] or as one number for a square."),
         Option::real("scale",
                      "The lower and upper bounds of the crop's area, as fractions of the "
                      "image's area.")
             .list()
             .defaults_to("[0.08, 1.0]"),
         Option::real("ratio",
                      "The lower and upper bounds of the crop's aspect ratio, width / height.")
             .list()
             .defaults_to("[0.75, 1.3333333333333333]")});
  }

  explicit RandomResizedCrop(const stoker::Options& options)
      : size_{size_in(options).front(), size_in(options).back()},
        scale_(options, "scale"),
        ratio_(options, "ratio"),
        resampler_(options) {}

  static bool is_random() { return true; }

  stoker::Field describe(const stoker::Field& field) { return resampler_.describe(field, size_); }

  void needs(stoker::ShapeView shape, stoker::Rng rng, stoker::Box& box) const {
    const Window window = draw(Size::of(shape), rng);
    box = {with_size(box.first, {window.top, window.left}), with_size(box.count, window.size)};
  }

  void apply(stoker::Rng rng, stoker::Edit edit) const {
    resampler_.apply(edit, draw(Size::of(edit.shape()), rng), size_);
  }

 private:
  Window draw(Size whole, stoker::Rng rng) const {
    constexpr int tries = 10;
    const auto height = static_cast<double>(whole.height);
    const auto width = static_cast<double>(whole.width);
    const auto place = [&](std::int64_t spare) {
      return static_cast<std::int64_t>(rng.below(static_cast<std::uint64_t>(spare) + 1));
    };
    for (int attempt = 0; attempt < tries; ++attempt) {
      const double area =
          height * width * std::lerp(scale_.low, scale_.high, double{rng.uniform()});
      const double ratio = ratio_.low * std::pow(ratio_.high / ratio_.low, double{rng.uniform()});
      const Size part{std::llrint(std::sqrt(area / ratio)), std::llrint(std::sqrt(area * ratio))};
      if (part.height > 0 && part.height <= whole.height && part.width > 0 &&
          part.width <= whole.width) {
        return {place(whole.height - part.height), place(whole.width - part.width), part};
      }
    }
    // Fall back to the largest centred window that has an allowed ratio.
    const auto within = [](double most, std::int64_t extent) {
      return most < static_cast<double>(extent) ? std::max<std::int64_t>(std::llrint(most), 1)
                                                : extent;
    };
    const Size part{within(width / ratio_.low, whole.height),
                    within(height * ratio_.high, whole.width)};
    return {(whole.height - part.height) / 2, (whole.width - part.width) / 2, part};
  }

  Size size_;
  Range scale_;
  Range ratio_;
  Resampler resampler_;
};

}  // namespace
}  // namespace transforms

STOKER_TRANSFORM("random_resized_crop", transforms::RandomResizedCrop)
