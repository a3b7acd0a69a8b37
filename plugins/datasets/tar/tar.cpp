#include <stoker/plugin.hpp>

#include "common/options.hpp"
#include "tar/members.hpp"

namespace datasets {
namespace {

class Tar {
 public:
  static constexpr const char* help = "WebDataset shards, read in any order through an index.";

  static stoker::OptionList options() {
    using stoker::Option;
    return joined(
        {{Option::path("shards",
                       "The tar files to read. Give files, folders, or patterns such as "
                       R"("train-{000..127}.tar" and "*.tar".)")
              .list()
              .required()
              .resumable(),
          Option::text("fields",
                       R"(The file extensions for each field, such as { x = "jpg;png", y = )"
                       R"("cls" }. By default Stoker infers the fields from the first sample.)")
              .table(),
          Option::text("masks",
                       "The fields whose images are label masks. A mask is read as one channel "
                       "of its stored values, such as palette indices.")
              .list(),
          Option::integer("classes",
                          "The number of classes in y. The default is the highest label + 1. "
                          "With 0, the labels are plain numbers and not classes.")
              .at_least(0),
          Option::path("index",
                       "A file in which to cache the index of the shards, so that later launches "
                       "needn't scan the shards again.")
              .resumable()},
         ImageReader::options(),
         SoundReader::options()});
  }

  explicit Tar(const stoker::Context& context) : catalogue_(context) {
    for (std::size_t number = 0; number < catalogue_.fields(); ++number) {
      readers_.emplace_back(context, catalogue_, number);
    }
    for (const std::string& mask : context.options.get<std::vector<std::string>>("masks", {})) {
      if (std::ranges::none_of(
              readers_, [&](const MemberReader& each) { return each.field().name == mask; })) {
        throw stoker::BadInput("there is no field " + mask + "; name it in `fields`", "masks");
      }
    }
  }

  stoker::Fields fields() const {
    stoker::Fields all;
    for (const MemberReader& reader : readers_) {
      all.push_back(reader.field());
    }
    return all;
  }

  std::uint64_t size() const { return catalogue_.samples(); }
  std::string name(std::uint64_t index) const { return catalogue_.sample_name(index); }
  std::string fingerprint() { return catalogue_.fingerprint(); }

  void read(std::uint64_t index, stoker::Rng /*rng*/, stoker::Sample out) {
    for (MemberReader& reader : readers_) {
      reader.read(index, out);
    }
  }

  std::uint64_t length(std::uint64_t index, std::size_t field) const {
    const MemberReader& reader = readers_[field];
    std::uint64_t length = 1;
    for (std::size_t axis = 0; const std::int64_t extent : reader.measure(index)) {
      length *=
          axis < reader.field().shape.size() && reader.field().shape[axis++] == stoker::varying
              ? static_cast<std::uint64_t>(extent)
              : 1;
    }
    return length;
  }

  std::int64_t label(std::uint64_t index) const {
    const auto found = std::ranges::find_if(
        readers_, [](const MemberReader& each) { return each.field().classes > 0; });
    try {
      return found != readers_.end() ? found->label(index) : INT64_MIN;
    } catch (const stoker::BadInput&) {
      return INT64_MIN;  // a sample without a label is never drawn
    }
  }

 private:
  Catalogue catalogue_;
  std::vector<MemberReader> readers_;
};

}  // namespace
}  // namespace datasets

STOKER_DATASET("tar", datasets::Tar)
