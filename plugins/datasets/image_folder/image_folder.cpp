#include <stoker/plugin.hpp>

#include "common/bytes.hpp"
#include "common/class_names.hpp"
#include "common/files.hpp"
#include "common/options.hpp"
#include "common/survey.hpp"
#include "common/words.hpp"
#include "image_folder/listing.hpp"
#include "images/image.hpp"

namespace datasets {
namespace {

// Images to predict may be directly in the root, or in folders that are not classes.
bool is_unlabelled(const stoker::Context& context, const ImageListing& listing) {
  if (!context.may_lack_labels()) {
    return false;
  }
  const stoker_field* trained = stoker::find_field(*context.training, "y");
  const std::vector<std::string> known =
      trained != nullptr ? stoker::Field::from(*trained).names : listing.folders;
  return listing.ends.empty() || listing.ends.back() < listing.paths.size() ||
         std::ranges::any_of(listing.folders, [&](const std::string& folder) {
           return !known.empty() && std::ranges::count(known, folder) == 0;
         });
}

class ImageFolder {
 public:
  static constexpr const char* help =
      "JPEG and PNG images, with one folder for each class. The field x is the image, and y the "
      "class.";

  static stoker::OptionList options() {
    using stoker::Option;
    return joined(
        {{Option::path("root", "The folder that holds one subfolder for each class.")
              .required()
              .resumable(),
          Option::text("class_names",
                       "The names of all classes, in the order of their class numbers. The "
                       "default is the names of the class folders, sorted.")
              .list()},
         ImageReader::options()});
  }

  explicit ImageFolder(const stoker::Context& context)
      : root_(context.options.get<std::string>("root")), reader_(context.options) {
    Index index(context, context.may_lack_labels() ? "image_folder to predict" : "image_folder",
                [&](IndexWriter& writer) { build_index(context, writer); });
    paths_ = index.next_texts();
    ends_ = index.next<std::uint64_t>();
    numbers_ = index.next<std::int64_t>();
    names_ = index.next_texts();
    listed_ = index.next_number();
    Index survey(
        context, fmt::format("image_folder's survey of {}", size()), [&](IndexWriter& writer) {
          writer.add(usual_shape_of(size(), [&](std::uint64_t sample) { return measure(sample); }));
        });
    usual_shape_ = survey.next<std::int64_t>();
  }

  stoker::Fields fields() const {
    stoker::Field x = reader_.field("x", root_);
    x.usual_shape.assign(usual_shape_.begin(), usual_shape_.end());
    if (names_.size() == 0) {
      return {x};
    }
    return {x, {"y", stoker::i64, {}, std::ssize(names_), root_, false, names_.all()}};
  }

  std::uint64_t size() const { return paths_.size(); }
  std::string name(std::uint64_t index) const { return fmt::format("{}/{}", root_, paths_[index]); }

  std::int64_t label(std::uint64_t index) const {
    return numbers_[static_cast<std::size_t>(std::ranges::upper_bound(ends_, index) -
                                             ends_.begin())];
  }

  std::uint64_t length(std::uint64_t index, std::size_t /*field*/) const {
    const stoker::Shape shape = measure(index);
    return static_cast<std::uint64_t>(shape[1] * shape[2]);
  }

  void read(std::uint64_t index, stoker::Rng /*rng*/, stoker::Sample out) {
    const std::string_view file = load(index);
    about("it", "", [&] { reader_.read(file, out, 0); });
    if (names_.size() > 0) {
      out.field<std::int64_t>(1)[0] = label(index);
    }
  }

  std::string fingerprint() const {
    Fingerprint fingerprint;
    fingerprint.add_number(static_cast<std::uint64_t>(listed_));
    for (const std::uint64_t index : surveyed_among(size())) {
      fingerprint.add_glimpse(name(index));
    }
    return fingerprint.text();
  }

 private:
  void build_index(const stoker::Context& context, IndexWriter& writer) const {
    const ImageListing listing =
        list_images(root_, context.may_lack_labels(), [&] { context.host.progress(); });
    if (!listing.foreign.empty()) {
      context.host.warn(fmt::format("only JPEG and PNG can be read, so these are left out: {}",
                                    listed(listing.foreign)));
    }
    if (listing.paths.size() == 0) {
      throw stoker::BadInput(
          fmt::format("{} has no {}; lay it out as ROOT/CLASS/IMAGE", root_,
                      listing.folders.empty() ? "folders" : "JPEG or PNG image in its folders"),
          "root");
    }
    const NamedClasses classes =
        is_unlabelled(context, listing) ? NamedClasses{} : classes_of(context, listing);
    writer.add(listing.paths);
    writer.add(listing.ends);
    writer.add(classes.numbers);
    writer.add(classes.names);
    writer.add_number(static_cast<std::int64_t>(listing.fingerprint.number()));
  }

  NamedClasses classes_of(const stoker::Context& context, const ImageListing& listing) const {
    std::vector<std::string> empty;
    for (std::size_t at = 0; at < listing.ends.size(); ++at) {
      if (listing.ends[at] == (at > 0 ? listing.ends[at - 1] : 0)) {
        empty.push_back(listing.folders[at]);
      }
    }
    if (!empty.empty()) {
      context.host.warn(
          fmt::format("these folders count as classes, but have no image: {}", listed(empty)));
    }
    return about(root_, "root", [&] {
      return number_classes(
          listing.folders.size(),
          [&](std::uint64_t at) { return std::string_view(listing.folders[at]); },
          [](std::uint64_t /*at*/) { return "a folder"; },
          context.options.get("class_names", listing.folders));
    });
  }

  std::string_view load(std::uint64_t index) {
    const OpenFile file(name(index));
    about("it", "", [&] { check_image_bytes(file.size()); });
    return file.read(0, file.size(), room_);
  }

  stoker::Shape measure(std::uint64_t index) const {
    const MappedFile file(name(index), "");
    return about("it", "", [&] { return reader_.measure(file.bytes()); });
  }

  std::string root_;
  ImageReader reader_;
  Texts paths_;
  std::span<const std::uint64_t> ends_;
  std::span<const std::int64_t> numbers_;  // each folder's class number
  Texts names_;
  std::int64_t listed_ = 0;  // the listing's fingerprint
  std::span<const std::int64_t> usual_shape_;
  std::string room_;
};

}  // namespace
}  // namespace datasets

STOKER_DATASET("image_folder", datasets::ImageFolder)
