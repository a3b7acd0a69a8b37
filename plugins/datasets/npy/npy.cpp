#include <stoker/plugin.hpp>

#include "common/bytes.hpp"
#include "npy/column.hpp"
#include "npy/windows.hpp"

namespace datasets {
namespace {

class Npy {
 public:
  static constexpr const char* help =
      "Memory-mapped arrays from .npy, .npz or safetensors files, or windows over a file of "
      "tokens.";

  static stoker::OptionList options() {
    using stoker::Option;
    return {
        Option::path("fields", R"(The file for each field, such as { x = "x.npy", y = )"
                               R"("all.npz:labels" }. A name after the colon picks one array )"
                               "from the file. Each array has the samples along its first axis.")
            .table()
            .resumable(),
        Option::integer("classes",
                        "The number of classes in y, or the vocabulary size for `tokens`. The "
                        "default is the highest label + 1, but `tokens` has no default. With 0, "
                        "the labels are plain numbers and not classes.")
            .at_least(0),
        Option::text("class_names",
                     "The names of all classes in the order of their class numbers, if y holds "
                     "strings. The default is the names that occur in y, sorted.")
            .list(),
        Option::path("tokens",
                     "A file with a flat array of tokens, in place of `fields`. Each sample's x "
                     "is a window of tokens, and y is the same window one token further on.")
            .resumable(),
        Option::integer("window",
                        "The number of tokens in each window, which is the sequence length.")
            .at_least(1),
        Option::integer("stride",
                        "The number of tokens from the start of one window to the start of the "
                        "next. The default is `window`.")
            .at_least(1),
        Option::boolean("split_windows",
                        "Whether `split_from` draws single windows at random even if the windows "
                        "overlap. With a `stride` below `window`, the sets then share tokens.")
            .defaults_to("false"),
        Option::text("dtype",
                     "The dtype of a file of tokens that has no header. The file must be "
                     "little-endian.")
            .words({"uint8", "uint16", "uint32", "int16", "int32", "int64"}),
    };
  }

  explicit Npy(const stoker::Context& context)
      : splits_windows_(context.options.get<bool>("split_windows")) {
    const stoker::Options& options = context.options;
    if (options.has("tokens") == options.has("fields")) {
      throw stoker::BadInput(
          R"(it needs either fields = { x = "x.npy", y = "y.npy" }, or `tokens`; set one of them)");
    }
    if (options.has("tokens")) {
      windows_.emplace(context);
      return;
    }
    for (const char* option : {"window", "stride", "dtype"}) {
      if (options.has(option)) {
        throw stoker::BadInput("it is for `tokens`, and not for `fields`; remove it", option);
      }
    }
    open_columns(context);
  }

  stoker::Fields fields() const {
    stoker::Fields all = windows_ ? windows_->fields() : stoker::Fields();
    for (const ArrayColumn& column : columns_) {
      all.push_back(column.field());
    }
    return all;
  }

  std::uint64_t size() const {
    return windows_ ? windows_->size() : columns_.front().source().array().rows();
  }

  std::uint64_t overlap() const { return windows_ && !splits_windows_ ? windows_->overlap() : 0; }

  void read(std::uint64_t index, stoker::Rng /*rng*/, stoker::Sample out) const {
    if (windows_) {
      windows_->read(index, out);
    }
    for (std::size_t number = 0; const ArrayColumn& column : columns_) {
      column.read(index, out.field_bytes(number++).data());
    }
  }

  std::int64_t label(std::uint64_t index) const {
    for (const ArrayColumn& column : columns_) {
      const Array& array = column.source().array();
      if (column.field().name == "y" && !column.field().names.empty()) {
        std::int64_t number = 0;
        column.read(index, reinterpret_cast<std::byte*>(&number));
        return number;
      }
      if (column.field().name == "y" && array.type().is_integer() &&
          array.row_bytes() == array.type().bytes()) {
        return array.integer_at(index);
      }
    }
    return INT64_MIN;
  }

  std::string fingerprint() const {
    Fingerprint fingerprint;
    if (windows_) {
      windows_->source().add_to(fingerprint);
    }
    for (const ArrayColumn& column : columns_) {
      column.source().add_to(fingerprint);
    }
    return fingerprint.text();
  }

 private:
  void open_columns(const stoker::Context& context) {
    const auto files = context.options.get<stoker::Options>("fields");
    std::vector<std::string> names = files.keys();
    if (names.empty()) {
      throw stoker::BadInput(R"(it is empty; write it as { x = "x.npy", y = "y.npy" })", "fields");
    }
    // TOML gives a table's keys no order, and x and y should always make the same pair.
    std::ranges::sort(names);
    for (const std::string& name : names) {
      const ArraySource& added =
          columns_.emplace_back(context, name, files.get<std::string>(name.c_str())).source();
      if (added.array().rows() != size()) {
        throw stoker::BadInput(fmt::format("{} has {} rows, but {} has {}; give arrays that belong "
                                           "together, with the samples along their first axis",
                                           added.path(), added.array().rows(),
                                           columns_.front().source().path(), size()),
                               "fields");
      }
    }
  }

  bool splits_windows_;
  std::vector<ArrayColumn> columns_;
  std::optional<TokenWindows> windows_;
};

}  // namespace
}  // namespace datasets

STOKER_DATASET("npy", datasets::Npy)
