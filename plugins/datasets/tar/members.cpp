#include "tar/members.hpp"

#include "arrays/npy_format.hpp"
#include "common/bytes.hpp"
#include "common/survey.hpp"
#include "common/words.hpp"

namespace datasets {

template <class Body>
auto MemberReader::with_file(std::uint64_t sample, Body body) const {
  const std::string_view file = catalogue_->read(sample, number_);
  return about(fmt::format("its file for {}", catalogue_->name_of(number_)), "",
               [&] { return body(file); });
}

MemberReader::MemberReader(const stoker::Context& context, Catalogue& catalogue, std::size_t number)
    : catalogue_(&catalogue),
      number_(number),
      content_(catalogue.content_of(number)),
      field_(stoker::Field::bytes(std::string(catalogue.name_of(number)))) {
  const std::string name = field_.name;
  const std::string source = catalogue.source();
  if (content_ == Content::image) {
    field_ = images_
                 .emplace(context.options,
                          std::ranges::count(
                              context.options.get<std::vector<std::string>>("masks", {}), name) > 0)
                 .field(name, source);
  } else if (content_ == Content::sound) {
    const auto rate_of = [&](std::uint64_t sample) {
      return with_file(sample, [](std::string_view file) { return open_recording(file)->rate; });
    };
    field_ =
        sounds_
            .emplace(context, name, [&] { return first_rate_among(catalogue.samples(), rate_of); })
            .field(name, source);
  } else if (content_ == Content::label) {
    field_ = {name,
              stoker::i64,
              {},
              name == "y" ? context.options.get("classes", catalogue.classes_of(number)) : 0,
              source};
  } else if (content_ == Content::array) {
    declare_array();
  }
  if (field_.layout() == STOKER_RAGGED) {
    Index survey(context, fmt::format("tar's survey of {} at {} Hz", name, field_.rate),
                 [&](IndexWriter& writer) {
                   writer.add(usual_shape_of(
                       catalogue.samples(), [&](std::uint64_t sample) { return measure(sample); }));
                 });
    const std::span<const std::int64_t> usual = survey.next<std::int64_t>();
    field_.usual_shape.assign(usual.begin(), usual.end());
  }
}

// Axes that differ among the surveyed samples are declared varying. If none does, axis 0 is.
void MemberReader::declare_array() {
  std::optional<stoker::Field> seen;
  std::string fault;
  for (const std::uint64_t sample : surveyed_among(catalogue_->samples())) {
    try {
      const Array array = with_file(sample, parse_npy);
      seen = seen.value_or(
          stoker::Field{field_.name, array.type().dtype, array.shape(), 0, catalogue_->source()});
      for (std::size_t axis = 0; axis < std::min(seen->shape.size(), array.shape().size());
           ++axis) {
        seen->shape[axis] =
            seen->shape[axis] == array.shape()[axis] ? seen->shape[axis] : stoker::varying;
      }
    } catch (const stoker::BadInput& thrown) {
      fault = fmt::format("{}: {}", catalogue_->sample_name(sample), thrown.what());
    }
  }
  if (!seen) {
    throw stoker::BadInput(fault, "shards");
  }
  field_ = *seen;
  if (field_.layout() == STOKER_DENSE && !field_.shape.empty()) {
    field_.shape.front() = stoker::varying;
  }
}

stoker::Shape MemberReader::measure(std::uint64_t sample) const {
  return with_file(sample, [&](std::string_view file) {
    if (images_) {
      return images_->measure(file);
    }
    return sounds_ ? sounds_->measure(file, {}) : parse_npy(file).shape();
  });
}

std::int64_t MemberReader::label(std::uint64_t sample) const {
  return with_file(sample, [&](std::string_view file) {
    const std::optional<std::int64_t> number = number_in<std::int64_t>(trimmed(file));
    if (!number || (field_.classes > 0 && (*number < 0 || *number >= field_.classes))) {
      refuse("holds {}, which is no number of a class; fix it, or set `classes`", in_quotes(file));
    }
    return *number;
  });
}

void MemberReader::read(std::uint64_t sample, stoker::Sample out) {
  if (content_ == Content::label) {
    out.field<std::int64_t>(number_)[0] = label(sample);
    return;
  }
  with_file(sample, [&](std::string_view file) {
    if (images_) {
      images_->read(file, out, number_);
    } else if (sounds_) {
      sounds_->read(file, {}, out, number_);
    } else if (content_ == Content::bytes) {
      std::ranges::copy(file, out.field<std::uint8_t>(number_, {std::ssize(file)}).begin());
    } else {
      const Array array = parse_npy(file);
      if (!stoker::same_dtype(array.type().dtype, field_.dtype) ||
          array.shape().size() != field_.shape.size()) {
        refuse("holds {} {}, and others {} {}; save all alike",
               stoker::dtype_text(array.type().dtype), stoker::shape_text(array.shape()),
               stoker::dtype_text(field_.dtype), stoker::shape_text(field_.shape));
      }
      std::byte* to = (field_.shape.empty() ? out.field_bytes(number_)
                                            : out.field_bytes(number_, array.shape()))
                          .data();
      for (std::uint64_t row = 0; row < array.rows() && array.row_bytes() > 0; ++row) {
        array.copy_row(row, to + row * array.row_bytes());
      }
    }
  });
}

}  // namespace datasets
