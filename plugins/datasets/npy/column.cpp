#include "npy/column.hpp"

#include <cstring>
#include <utility>

#include "common/bytes.hpp"
#include "common/class_names.hpp"
#include "common/index.hpp"

namespace datasets {

ArrayColumn::ArrayColumn(const stoker::Context& context, const std::string& name,
                         const std::string& written)
    : source_(written, name, "fields", context.host),
      field_{name, source_.array().type().dtype, {}, 0, written} {
  const Array& array = source_.array();
  if (array.shape().empty()) {
    throw stoker::BadInput(
        written + " holds a single value; give an array with a row for each sample", "fields");
  }
  field_.shape.assign(array.shape().begin() + 1, array.shape().end());
  const bool has_one_each = stoker::element_count(field_.shape) == 1;
  if (array.type().letter_bytes > 0 && !has_one_each) {
    throw stoker::BadInput(
        written + " holds several texts for each sample; only a class's name can be text",
        "fields");
  }
  if (array.type().letter_bytes > 0) {
    number_names(context);
  } else if (name == "y" && array.type().is_integer() && has_one_each) {
    count_label_classes(context);
  }
}

void ArrayColumn::count_label_classes(const stoker::Context& context) {
  const auto label_at = [&](std::uint64_t index) {
    context.host.progress();
    return source_.array().integer_at(index);
  };
  const auto stated = context.options.has("classes")
                          ? std::optional(context.options.get<std::int64_t>("classes"))
                          : std::nullopt;
  Index index(context, "npy's classes", [&](IndexWriter& writer) {
    writer.add_number(
        count_classes_if_any({source_.array().rows(), label_at, source_.path(), "fields"}, stated));
  });
  field_.classes = index.next_number();
}

void ArrayColumn::number_names(const stoker::Context& context) {
  Index index(context, "npy's names of " + field_.name, [&](IndexWriter& writer) {
    std::string text;
    const NamedClasses classes = about(source_.path(), "fields", [&] {
      return number_classes(
          source_.array().rows(),
          [&](std::uint64_t row) { return std::string_view(text = source_.array().text_at(row)); },
          [](std::uint64_t row) { return fmt::format("sample {}", row); },
          field_.name == "y" ? context.options.get<std::vector<std::string>>("class_names", {})
                             : std::vector<std::string>());
    });
    writer.add(classes.names);
    writer.add(classes.numbers);
  });
  field_.dtype = stoker::i64;
  field_.shape.clear();
  field_.names = index.next_texts().all();
  field_.classes = std::ssize(field_.names);
  numbers_ = index.next<std::int64_t>();
}

void ArrayColumn::read(std::uint64_t index, std::byte* to) const {
  if (numbers_.empty()) {
    source_.expect_read(index * source_.array().row_bytes(), source_.array().row_bytes());
    // A repeated target is a transform's input buffer, which is cached, unlike a slot of the ring.
    source_.array().copy_row(index, to, std::exchange(last_target_, to) != to);
  } else {
    std::memcpy(to, &numbers_[index], sizeof(std::int64_t));
  }
}

}  // namespace datasets
