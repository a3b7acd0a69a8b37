#include <fmt/core.h>
#include <xxhash.h>

#include <stoker/plugin.hpp>

#include "arrays/idx_format.hpp"
#include "common/bytes.hpp"
#include "common/classes.hpp"
#include "common/file_bytes.hpp"

namespace idx {
namespace {

struct Source {
  std::string path;
  datasets::FileBytes file;
  datasets::Array array;

  Source(const stoker::Context& context, const char* option)
      : path(context.options.get<std::string>(option)),
        file(path, option, context.host, datasets::stated_idx_size),
        array(datasets::about(path, option, [&] { return datasets::parse_idx(file.bytes()); })) {}

  DLDataType dtype() const { return array.type().dtype; }
  stoker::Shape sample_shape() const { return {array.shape().begin() + 1, array.shape().end()}; }
  bool holds_labels() const { return array.type().is_integer() && array.shape().size() == 1; }

  // Hashes the decompressed bytes, so that a gzipped copy counts as the same data.
  std::uint64_t hash() const { return XXH3_64bits(file.bytes().data(), file.bytes().size()); }
};

class Idx {
 public:
  static constexpr const char* help =
      "Images and labels in MNIST's IDX format, plain or gzipped. The field x is the image, and "
      "y the label.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {
        Option::path("images", "The IDX file of inputs, with the samples along the first axis.")
            .required()
            .resumable(),
        Option::path("labels",
                     "The IDX file of labels, with a class number or other targets for each "
                     "sample. Only a set for `stoker predict` may have no labels.")
            .resumable(),
        Option::integer("classes",
                        "The number of classes. The default is the highest label + 1. With 0, "
                        "the labels are plain numbers and not classes.")
            .at_least(0),
    };
  }

  explicit Idx(const stoker::Context& context) : images_(context, "images") {
    if (images_.sample_shape().empty()) {
      throw stoker::BadInput(fmt::format("{} holds one number a sample, as a file of labels does; "
                                         "are images and labels swapped?",
                                         images_.path),
                             "images");
    }
    if (context.options.has("labels")) {
      labels_.emplace(context, "labels");
    } else if (!context.may_lack_labels()) {
      throw stoker::BadInput("it is missing; set it to the file of the images' labels", "labels");
    }
    // If an override has replaced only the images to predict, the labels belong to the old ones.
    if (labels_ && context.may_lack_labels() && labels_->array.rows() != size()) {
      labels_.reset();
    }
    if (labels_) {
      examine_labels(context);
    }
  }

  stoker::Fields fields() const {
    stoker::Fields all{{"x", images_.dtype(), images_.sample_shape(), 0, images_.path}};
    if (labels_) {
      all.push_back({"y", labels_->holds_labels() ? stoker::i64 : labels_->dtype(),
                     labels_->sample_shape(), classes_, labels_->path});
    }
    return all;
  }

  std::uint64_t size() const { return images_.array.rows(); }

  void read(std::uint64_t index, stoker::Rng /*rng*/, stoker::Sample out) const {
    images_.array.copy_row(index, out.field_bytes(0).data());
    if (labels_ && labels_->holds_labels()) {
      out.field<std::int64_t>(1)[0] = labels_->array.integer_at(index);
    } else if (labels_) {
      labels_->array.copy_row(index, out.field_bytes(1).data());
    }
  }

  std::string fingerprint() const {
    return fmt::format("{:016x}-{:016x}", images_.hash(), labels_ ? labels_->hash() : 0);
  }

 private:
  void examine_labels(const stoker::Context& context) {
    if (labels_->sample_shape().size() > 1 && labels_->dtype().code != kDLFloat &&
        context.options.get("classes", -1) != 0) {
      throw stoker::BadInput(
          fmt::format("{} holds images of {}, not labels; give the labels' file or, for such "
                      "targets, set classes = 0",
                      labels_->path, stoker::shape_text(labels_->sample_shape())),
          "labels");
    }
    if (images_.array.rows() != labels_->array.rows()) {
      throw stoker::BadInput(
          fmt::format("{} has {} labels, but {} has {} images; give two files that belong together",
                      labels_->path, labels_->array.rows(), images_.path, images_.array.rows()),
          "labels");
    }
    const auto stated = context.options.has("classes")
                            ? std::optional(context.options.get<std::int64_t>("classes"))
                            : std::nullopt;
    if (labels_->holds_labels() && stated != 0) {
      classes_ = datasets::count_classes(
          {labels_->array.rows(),
           [&](std::uint64_t index) { return labels_->array.integer_at(index); }, labels_->path,
           "labels"},
          stated);
    }
  }

  Source images_;
  std::optional<Source> labels_;
  std::int64_t classes_ = 0;
};

}  // namespace
}  // namespace idx

STOKER_DATASET("idx", idx::Idx)
