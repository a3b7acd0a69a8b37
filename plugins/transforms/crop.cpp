#include <cmath>
#include <stoker/cpp/elements.hpp>

#include "common/picture.hpp"

namespace transforms {
namespace {

class Crop {
 public:
  static constexpr const char* help =
      "Crops an image or a sequence to a fixed size, and pads an input that is too small.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {size_option("The size of the crop, as [height, width]. For an image, a single number "
                        "gives a square. For audio, a spectrogram or a flat sequence, a single "
                        "number is the length."),
            Option::text("position", "Where in the input the crop is taken.")
                .words({"center", "random", "start"})
                .defaults_to("center"),
            Option::integer("padding",
                            "The padding to add on every side before cropping. Padding needs "
                            R"(position = "random".)")
                .defaults_to("0")
                .at_least(0)
                .at_most(1e9),
            Option::real("fill", "The value that padding is filled with.").defaults_to("0")};
  }

  explicit Crop(const stoker::Options& options)
      : stated_(size_in(options)),
        position_(options.get<std::string>("position")),
        padding_(options.get<std::int64_t>("padding")),
        fill_(options.get<double>("fill")) {
    if (padding_ > 0 && !is_random()) {
      throw stoker::BadInput(R"(it needs position = "random"; set that, or remove it)", "padding");
    }
  }

  bool is_random() const { return position_ == "random"; }

  stoker::Field describe(stoker::Field field) {
    is_sequence_ = stated_.size() == 1 && !field.opaque && !field.shape.empty() &&
                   (field.shape.size() == 1 || field.rate > 0);
    if (!is_sequence_) {
      require_picture(field);
    }
    // Sound from a dataset that gives no rate would become a square, and mostly padding.
    if (const Size whole = is_sequence_ ? Size{} : Size::of(field.shape);
        stated_.size() == 1 && !is_sequence_ && field.shape.size() == 2 &&
        ((whole.height == stoker::varying) != (whole.width == stoker::varying) ||
         (whole.height > 0 && 4 * std::min(whole.height, whole.width) < stated_.front()))) {
      throw stoker::BadInput(
          text_of(field) + ", which may be no image; give both extents, as [height, width]",
          "size");
    }
    filling_ = stoker::element_of(fill_, field.dtype);
    if (filling_.empty()) {
      throw stoker::BadInput(text_of(field) + ", which can't hold that value; choose another",
                             "fill");
    }
    field.shape = cropped(field.shape);
    field.names.resize(field.classes > 0 ? field.names.size() : 0);
    return field;
  }

  void needs(stoker::ShapeView shape, stoker::Rng rng, stoker::Box& box) const {
    if (!is_sequence_) {
      const Window kept = overlap(window_in(Size::of(shape), rng), Size::of(shape));
      box = {with_size(box.first, {kept.top, kept.left}), with_size(box.count, kept.size)};
    }
  }

  void apply(stoker::Rng rng, stoker::Edit edit) const {
    const Size whole = is_sequence_ ? Size{1, edit.shape().back()} : Size::of(edit.shape());
    const Window window = window_in(whole, rng);
    const Window kept = overlap(window, whole);
    const std::span<std::byte> output = edit.output_bytes(cropped(edit.shape()));
    const std::int64_t bytes = std::ssize(filling_);
    if (kept.size.height < window.size.height || kept.size.width < window.size.width) {
      for (std::size_t at = 0; at < output.size(); at += filling_.size()) {
        std::ranges::copy(filling_, &output[at]);
      }
    }
    const std::int64_t planes =
        std::ssize(output) / (window.size.height * window.size.width * bytes);
    for (std::int64_t plane = 0; plane < planes && kept.size.width > 0; ++plane) {
      for (std::int64_t row = kept.top; row < kept.top + kept.size.height; ++row) {
        std::copy_n(
            edit.input_bytes().data() +
                ((plane * whole.height + row) * whole.width + kept.left) * bytes,
            kept.size.width * bytes,
            output.data() + ((plane * window.size.height + row - window.top) * window.size.width +
                             kept.left - window.left) *
                                bytes);
      }
    }
  }

 private:
  Size size() const { return {is_sequence_ ? 1 : stated_.front(), stated_.back()}; }

  stoker::Shape cropped(stoker::ShapeView shape) const {
    stoker::Shape result =
        is_sequence_ ? stoker::Shape(shape.begin(), shape.end()) : with_size(shape, size());
    result.back() = size().width;
    return result;
  }

  // Returns the crop's start on one axis, which is negative if the crop begins in the padding.
  std::int64_t start_on(std::int64_t whole, std::int64_t wanted, stoker::Rng& rng) const {
    const std::int64_t spare = whole + 2 * padding_ - wanted;
    if (is_random()) {
      return std::min<std::int64_t>(spare, 0) +
             static_cast<std::int64_t>(rng.below(static_cast<std::uint64_t>(std::abs(spare)) + 1)) -
             padding_;
    }
    // This rounds as torchvision does.
    const std::int64_t centred =
        spare < 0 ? spare / 2 : std::llrint(static_cast<double>(spare) / 2);
    return position_ == "start" ? 0 : centred;
  }

  Window window_in(Size whole, stoker::Rng rng) const {
    return {is_sequence_ ? 0 : start_on(whole.height, size().height, rng),
            start_on(whole.width, size().width, rng), size()};
  }

  static Window overlap(Window window, Size whole) {
    const auto within = [](std::int64_t place, std::int64_t extent) {
      return std::clamp<std::int64_t>(place, 0, extent);
    };
    const std::int64_t top = within(window.top, whole.height);
    const std::int64_t left = within(window.left, whole.width);
    return {top,
            left,
            {within(window.top + window.size.height, whole.height) - top,
             within(window.left + window.size.width, whole.width) - left}};
  }

  stoker::Shape stated_;
  std::string position_;
  std::int64_t padding_;
  double fill_;
  bool is_sequence_ = false;
  std::vector<std::byte> filling_;
};

}  // namespace
}  // namespace transforms

STOKER_TRANSFORM("crop", transforms::Crop)
