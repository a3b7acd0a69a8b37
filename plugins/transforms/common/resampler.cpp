#include "common/resampler.hpp"

#include <cstring>
#include <stoker/cpp/elements.hpp>

#include "common/byte_scaler.hpp"

namespace transforms {
namespace {

// Points to the window's rows in one plane.
template <class T>
struct Rows {
  const T* first;
  std::size_t pitch;
};

void pick_nearest(Rows<std::byte> from, std::size_t element_bytes, const Taps& across,
                  const Taps& down, std::byte* to) {
  for (const std::size_t row : down.firsts) {
    for (const std::size_t column : across.firsts) {
      std::memcpy(to, from.first + (row * from.pitch + column) * element_bytes, element_bytes);
      to += element_bytes;
    }
  }
}

template <class T>
T rounded(double value) {
  if constexpr (std::is_integral_v<T>) {
    value = std::nearbyint(value);
    if (!stoker::fits<T>(value)) {
      return value < 0 ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
    }
  }
  return stoker::from_double<T>(value);
}

template <class T>
void interpolate(Rows<T> from, const Taps& across, const Taps& down, T* to) {
  std::vector<double> mixed(across.firsts.back() + across.counts.back());
  for (std::size_t row = 0; row < down.firsts.size(); ++row) {
    std::ranges::fill(mixed, 0.0);
    for (std::size_t tap = 0; tap < down.counts[row]; ++tap) {
      const T* values = from.first + (down.firsts[row] + tap) * from.pitch;
      const double weight = down.weights[row * down.stride + tap];
      for (std::size_t column = 0; column < mixed.size(); ++column) {
        mixed[column] += weight * stoker::as_double(values[column]);
      }
    }
    for (std::size_t column = 0; column < across.firsts.size(); ++column) {
      double sum = 0;
      for (std::size_t tap = 0; tap < across.counts[column]; ++tap) {
        sum += across.weights[column * across.stride + tap] * mixed[across.firsts[column] + tap];
      }
      *to++ = rounded<T>(sum);
    }
  }
}

std::size_t as_size(std::int64_t extent) { return static_cast<std::size_t>(extent); }

}  // namespace

stoker::OptionList Resampler::with_options(stoker::OptionList options) {
  using stoker::Option;
  options.insert(options.end(),
                 {Option::text("interpolation",
                               R"(The interpolation method. "bilinear" and "bicubic" antialias )"
                               "when they shrink an image, as Pillow does.")
                      .words({"bilinear", "bicubic", "nearest"})
                      .defaults_to("bilinear"),
                  Option::text("masks",
                               "The fields in `fields` that are label masks, and so use "
                               "nearest-neighbour interpolation. Fields of dtype bool or int64 "
                               "always count as masks.")
                      .list()});
  return options;
}

Resampler::Resampler(const stoker::Options& options)
    : stated_(options.get<std::string>("interpolation") == "bicubic" ? Filter::bicubic
                                                                     : Filter::bilinear),
      masks_(options.get<std::vector<std::string>>("masks", {})) {
  stated_ = options.get<std::string>("interpolation") == "nearest" ? Filter::nearest : stated_;
}

stoker::Field Resampler::describe(stoker::Field field, Size size) {
  require_picture(field);
  const bool is_mask = field.classes > 0 || std::ranges::count(masks_, field.name) > 0 ||
                       stoker::same_dtype(field.dtype, stoker::boolean) ||
                       stoker::same_dtype(field.dtype, stoker::i64);
  filter_ = is_mask ? Filter::nearest : stated_;
  if (filter_ != Filter::nearest && !stoker::visit_dtype(field.dtype, [](auto /*type*/) {})) {
    throw stoker::BadInput("it interpolates real numbers, but " + text_of(field) +
                           R"(; set interpolation = "nearest")");
  }
  field.shape = with_size(field.shape, size);
  field.rate = 0;
  return field;
}

void Resampler::apply(const stoker::Edit& edit, Window window, Size size) const {
  const std::span<const std::byte> input = edit.input_bytes();
  if (input.empty()) {
    throw stoker::BadInput("its image is empty; remove it");
  }
  const Size whole = Size::of(edit.shape());
  const std::size_t element_bytes = edit.dtype().bits / 8U;
  const std::size_t pitch = as_size(whole.width);
  const std::size_t rows = as_size(window.size.height);
  std::byte* to = edit.output_bytes(with_size(edit.shape(), size)).data();
  const Taps across(filter_, as_size(window.size.width), as_size(size.width));
  const Taps down(filter_, rows, as_size(size.height));
  std::optional<ByteScaler> bytes;
  if (filter_ != Filter::nearest && stoker::same_dtype(edit.dtype(), stoker::u8)) {
    bytes.emplace(across, down);
  }
  for (std::size_t plane = 0; plane < input.size();
       plane += as_size(whole.height) * pitch * element_bytes) {
    const std::byte* from =
        &input[plane + as_size(window.top * whole.width + window.left) * element_bytes];
    if (bytes) {
      bytes->scale(reinterpret_cast<const std::uint8_t*>(from), pitch, rows,
                   reinterpret_cast<const std::uint8_t*>(input.data() + input.size()),
                   reinterpret_cast<std::uint8_t*>(to));
    } else if (filter_ == Filter::nearest) {
      pick_nearest({from, pitch}, element_bytes, across, down, to);
    } else {
      stoker::visit_dtype(edit.dtype(), [&]<class T>(std::type_identity<T> /*type*/) {
        interpolate<T>({reinterpret_cast<const T*>(from), pitch}, across, down,
                       reinterpret_cast<T*>(to));
      });
    }
    to += as_size(size.height * size.width) * element_bytes;
  }
}

}  // namespace transforms
