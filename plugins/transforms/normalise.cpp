#include "common/levels.hpp"

namespace transforms {
namespace {

class Normalise {
 public:
  static constexpr const char* help = "Normalises a field to (value - mean) / std, as float32.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {Option::real("mean",
                         "The mean to subtract: one number, or one number for each channel. "
                         "Without `mean` and `std`, each sample is normalised by its own mean "
                         "and standard deviation.")
                .list(),
            Option::real("std",
                         "The standard deviation to divide by: one number, or one number for "
                         "each channel. Set both `mean` and `std`, or neither.")
                .list(),
            Option::integer("axis",
                            "The channel axis. The default is the third axis from the end, as in "
                            "[channels, height, width], or axis 0 if there are fewer axes.")
                .at_least(0),
            Option::boolean("scale",
                            "Whether to scale uint8 and uint16 values to the range from 0 to 1 "
                            "first, as ToTensor does.")
                .defaults_to("true")};
  }

  explicit Normalise(const stoker::Options& options)
      : options_(options),
        means_(options.get<std::vector<double>>("mean", {})),
        deviations_(options.get<std::vector<double>>("std", {})) {
    if (means_.empty() != deviations_.empty()) {
      throw stoker::BadInput("give both `mean` and `std`, or neither",
                             means_.empty() ? "std" : "mean");
    }
    if (std::ranges::any_of(deviations_, [](double deviation) { return deviation <= 0; })) {
      throw stoker::BadInput("each must be above 0", "std");
    }
    channels_ = std::max(means_.size(), deviations_.size());
  }

  stoker::Field describe(stoker::Field field) {
    require_real_numbers(field);
    axis_ = options_.get("axis", std::max<std::size_t>(field.shape.size(), 3) - 3);
    for (const auto& [name, count] :
         {std::pair{"mean", means_.size()}, {"std", deviations_.size()}}) {
      if (count > 1 &&
          (axis_ >= field.shape.size() || field.shape[axis_] != static_cast<std::int64_t>(count))) {
        throw stoker::BadInput("it has " + std::to_string(count) + " values, but " +
                                   text_of(field) + "; give one for each channel on axis " +
                                   std::to_string(axis_) + ", or set `axis`",
                               name);
      }
    }
    const bool are_pixels = field.dtype.code == kDLUInt && field.dtype.bits <= 16;
    level_ = are_pixels && options_.get<bool>("scale") ? full_level(field.dtype) : 1;
    // A mean above 1 is meant for unscaled pixels, and would leave nearly nothing of the image.
    if (level_ > 1 && !means_.empty() && std::ranges::max(means_) > 1) {
      throw stoker::BadInput(text_of(field) +
                                 ", which is first scaled to the range from 0 to 1; give values in "
                                 "that range, or set scale = false",
                             "mean");
    }
    field.dtype = stoker::f32;
    field.classes = 0;
    return field;
  }

  void apply(stoker::Rng /*rng*/, stoker::Edit edit) const {
    const std::span<float> output = edit.output<float>(edit.shape());
    const std::size_t run =
        channels_ > 1 ? stoker::element_count(edit.shape().subspan(axis_ + 1)) : output.size();
    stoker::visit_dtype(edit.dtype(), [&]<class T>(std::type_identity<T> /*type*/) {
      const auto* input = reinterpret_cast<const T*>(edit.input_bytes().data());
      for (std::size_t start = 0, number = 0; start < output.size(); start += run, ++number) {
        const Moments moments = means_.empty()
                                    ? own_moments(std::span(input, run))
                                    : Moments{means_[number % means_.size()] * level_,
                                              deviations_[number % deviations_.size()] * level_};
        std::transform(input + start, input + start + run, &output[start],
                       [mean = moments.mean, factor = 1 / moments.deviation](T value) {
                         return static_cast<float>((stoker::as_double(value) - mean) * factor);
                       });
      }
    });
  }

 private:
  struct Moments {
    double mean;
    double deviation;
  };

  template <class T>
  static Moments own_moments(std::span<const T> values) {
    const auto count = static_cast<double>(values.size());
    double sum = 0;
    for (const T value : values) {
      sum += stoker::as_double(value);
    }
    const double mean = sum / count;
    double squares = 0;
    for (const T value : values) {
      squares += (stoker::as_double(value) - mean) * (stoker::as_double(value) - mean);
    }
    return {mean, squares > 0 ? std::sqrt(squares / count) : 1};
  }

  stoker::Options options_;
  std::vector<double> means_;
  std::vector<double> deviations_;
  std::size_t channels_ = 0;
  std::size_t axis_ = 0;
  double level_ = 1;
};

}  // namespace
}  // namespace transforms

STOKER_TRANSFORM("normalise", transforms::Normalise)
