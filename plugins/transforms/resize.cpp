#include "common/resampler.hpp"

namespace transforms {
namespace {

class Resize {
 public:
  static constexpr const char* help = "Resizes an image.";

  static stoker::OptionList options() {
    return Resampler::with_options(
        {size_option("The output size, as [height, width]. A single number sets the shorter "
                     "side, and keeps the aspect ratio.")});
  }

  explicit Resize(const stoker::Options& options) : size_(size_in(options)), resampler_(options) {}

  stoker::Field describe(const stoker::Field& field) {
    require_picture(field);
    return resampler_.describe(field, size_for(Size::of(field.shape)));
  }

  void apply(stoker::Rng /*rng*/, stoker::Edit edit) const {
    const Size whole = Size::of(edit.shape());
    resampler_.apply(edit, {0, 0, whole}, size_for(whole));
  }

 private:
  Size size_for(Size whole) const {
    const std::int64_t shorter = std::min(whole.height, whole.width);
    if (size_.size() == 2) {
      return {size_[0], size_[1]};
    }
    if (shorter <= 0) {
      return {stoker::varying, stoker::varying};
    }
    return {size_[0] * whole.height / shorter, size_[0] * whole.width / shorter};
  }

  stoker::Shape size_;
  Resampler resampler_;
};

}  // namespace
}  // namespace transforms

STOKER_TRANSFORM("resize", transforms::Resize)
