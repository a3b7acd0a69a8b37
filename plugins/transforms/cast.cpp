#include <array>
#include <sstream>

#include "common/levels.hpp"

namespace transforms {
namespace {

// Wide holds every type's values exactly, so each type needs one loop to read and one to write.
using Wide = long double;
static_assert(std::numeric_limits<Wide>::digits >= 64);

constexpr std::array cast_types{stoker::f32, stoker::f64, stoker::f16, stoker::bf16, stoker::u8,
                                stoker::u16, stoker::i8,  stoker::i16, stoker::i32,  stoker::i64};

class Cast {
 public:
  static constexpr const char* help =
      "Converts a field to another dtype. A value outside the new dtype's range is an error.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {Option::text("dtype",
                         "The new dtype. Converting to an integer dtype drops the fractional "
                         "part, unless `scale` is true.")
                .words({"float32", "float64", "float16", "bfloat16", "uint8", "uint16", "int8",
                        "int16", "int32", "int64"})
                .required(),
            Option::boolean("scale",
                            "Whether to rescale the values, so that an integer dtype's maximum "
                            "corresponds to 1.0. For example, 255 in uint8 becomes 1.0 in "
                            "float32. Integer results are rounded.")
                .defaults_to("false")};
  }

  explicit Cast(const stoker::Options& options)
      : dtype_(
            *std::ranges::find(cast_types, options.get<std::string>("dtype"), stoker::dtype_text)),
        scales_(options.get<bool>("scale")) {}

  stoker::Field describe(stoker::Field field) const {
    require_real_numbers(field);
    field.dtype = dtype_;
    if (field.classes > 0 && (scales_ || full_level(dtype_) == 1)) {
      field.classes = 0;
      field.names.clear();
    }
    return field;
  }

  void apply(stoker::Rng /*rng*/, stoker::Edit edit) const {
    const std::size_t count = stoker::element_count(edit.shape());
    const std::byte* from = edit.input_bytes().data();
    std::byte* to = edit.output_bytes(edit.shape()).data();
    const double from_level = scales_ ? full_level(edit.dtype()) : 1;
    const double to_level = scales_ ? full_level(dtype_) : 1;
    if (!stoker::same_dtype(dtype_, stoker::f32) || edit.dtype().bits > 32) {
      convert_widely(edit.dtype(), from, count, Wide{to_level} / from_level, to);
      return;
    }
    // In this usual case, every value fits the new type.
    stoker::visit_dtype(edit.dtype(), [&]<class T>(std::type_identity<T> /*type*/) {
      const auto* input = reinterpret_cast<const T*>(from);
      std::transform(input, input + count, reinterpret_cast<float*>(to),
                     [level = static_cast<float>(from_level)](T value) {
                       return static_cast<float>(value) / level;
                     });
    });
  }

 private:
  template <class T>
  T narrowed(Wide value) const {
    if constexpr (std::is_integral_v<T>) {
      value = scales_ ? std::rint(value) : value;
      if (value > Wide{std::numeric_limits<T>::min()} - 1 &&
          value < Wide{std::numeric_limits<T>::max()} + 1) {
        return static_cast<T>(value);
      }
    } else if (stoker::fits<T>(static_cast<double>(value))) {
      return stoker::from_double<T>(static_cast<double>(value));
    }
    std::ostringstream text;
    text << "it has the value " << value << ", which " << stoker::dtype_text(dtype_)
         << " can't hold; choose a wider `dtype`";
    throw stoker::BadInput(text.str());
  }

  void convert_widely(DLDataType from_type, const std::byte* from, std::size_t count, Wide factor,
                      std::byte* to) const {
    std::array<Wide, 256> wide{};
    for (std::size_t start = 0; start < count; start += wide.size()) {
      const std::span<Wide> part(wide.data(), std::min(wide.size(), count - start));
      stoker::visit_dtype(from_type, [&]<class T>(std::type_identity<T> /*type*/) {
        const T* input = reinterpret_cast<const T*>(from) + start;
        std::transform(input, input + part.size(), part.begin(), [&](T value) {
          return factor *
                 static_cast<std::conditional_t<std::is_arithmetic_v<T>, Wide, float>>(value);
        });
      });
      stoker::visit_dtype(dtype_, [&]<class T>(std::type_identity<T> /*type*/) {
        std::ranges::transform(part, reinterpret_cast<T*>(to) + start,
                               [&](Wide value) { return narrowed<T>(value); });
      });
    }
  }

  DLDataType dtype_;
  bool scales_;
};

}  // namespace
}  // namespace transforms

STOKER_TRANSFORM("cast", transforms::Cast)
