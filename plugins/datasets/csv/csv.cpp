#include <cmath>
#include <stoker/plugin.hpp>

#include "common/bytes.hpp"
#include "common/file_bytes.hpp"
#include "common/fingerprint.hpp"
#include "common/options.hpp"
#include "common/words.hpp"
#include "csv/samples.hpp"
#include "tables/encoding.hpp"

namespace datasets {
namespace {

char separator_of(const stoker::Options& options) {
  const auto written = options.get<std::string>("separator");
  if (is_among(written, {"auto", "tab", "\\t"})) {
    return written == "auto" ? '\0' : '\t';
  }
  if (written.size() != 1 || is_among(written, {"\"", "\n", "\r"})) {
    throw stoker::BadInput(
        fmt::format(R"({} can't separate cells; give one character, as ";", or "tab")",
                    in_quotes(written)),
        "separator");
  }
  return written.front();
}

CsvRules rules_of(const stoker::Context& context) {
  using Names = std::vector<std::string>;
  const stoker::Options& options = context.options;
  const auto decimal = options.get<std::string>("decimal");
  CsvRules rules{.label = options.get<std::string>("label"),
                 .labels = LabelRules::of(context),
                 .features = options.get<Names>("features", {}),
                 .ignored = options.get<Names>("ignore", {}),
                 .separator = separator_of(options),
                 .decimal = decimal == "auto" ? '\0' : decimal.front(),
                 .has_header = options.get<bool>("header"),
                 .may_lack_labels = context.may_lack_labels()};
  const bool is_word = stoker_value_find(options.raw(), "missing")->type == STOKER_VALUE_TEXT;
  rules.missing = is_word ? options.get<std::string>("missing") : "fill";
  rules.filling = is_word ? NAN : options.get<float>("missing");
  rules.missing = rules.missing == "NaN" ? "fill" : rules.missing;
  const stoker_field* trained =
      context.training != nullptr ? stoker::find_field(*context.training, "x") : nullptr;
  if (rules.features.empty() && trained != nullptr) {
    rules.features = stoker::Field::from(*trained).names;
  }
  return rules;
}

class Csv {
 public:
  static constexpr const char* help = "A table's rows, as the features x and the label y.";

  static stoker::OptionList options() {
    using stoker::Option;
    return joined(
        {{Option::path("path", "The table, plain or gzipped.").required().resumable(),
          Option::text("label", "The name of the labels' column.").required(),
          Option::text("features",
                       "The columns of x, in order; by default all others, or the training set's.")
              .list(),
          Option::text("ignore", "Columns to leave out.").list(),
          Option::real(
              "missing",
              R"(What an empty cell, or one like NA, does: fails, drops its row, or becomes NaN or this number.)")
              .words({"fail", "drop", "NaN"})
              .defaults_to("fail"),
          Option::boolean("header", R"(Without one, the columns are called "1", "2" and so on.)")
              .defaults_to("true"),
          Option::text("separator",
                       R"(One character, or "tab". A space stands for any run of them.)")
              .defaults_to("auto")
              .resumable(),
          Option::text("decimal", "The decimal mark.")
              .words({"auto", ".", ","})
              .defaults_to("auto")
              .resumable(),
          encoding_option()},
         LabelRules::options()});
  }

  explicit Csv(const stoker::Context& context)
      : path_(context.options.get<std::string>("path")),
        index_(context, context.training != nullptr ? "csv to evaluate" : "csv",
               [&](IndexWriter& writer) { build_index(context, writer); }),
        values_(index_.next<float>()),
        labels_(index_.next_number() != 0 ? std::optional(StoredLabels(index_)) : std::nullopt),
        features_(index_.next_texts()) {}

  stoker::Fields fields() const {
    stoker::Fields all{
        {"x", stoker::f32, {std::ssize(features_)}, 0, path_, false, features_.all()}};
    if (labels_) {
      all.push_back(labels_->field(path_));
    }
    return all;
  }

  std::uint64_t size() const { return values_.size() / features_.size(); }
  std::int64_t label(std::uint64_t index) const {
    return labels_ ? labels_->class_of(index) : INT64_MIN;
  }

  void read(std::uint64_t index, stoker::Rng /*rng*/, stoker::Sample out) const {
    std::ranges::copy(values_.subspan(index * features_.size(), features_.size()),
                      out.field<float>(0).begin());
    if (labels_) {
      labels_->write(index, out, 1);
    }
  }

  // Of what was read, so that the table may be saved again in another way.
  std::string fingerprint() const {
    Fingerprint fingerprint;
    fingerprint.add(text_of(std::as_bytes(values_)));
    if (labels_) {
      labels_->add_to(fingerprint);
    }
    return fingerprint.text();
  }

 private:
  void build_index(const stoker::Context& context, IndexWriter& writer) const {
    const CsvRules rules = rules_of(context);
    const MappedFile file(path_, "path");
    std::string unpacked;
    std::string converted;
    const CsvContents contents = about(path_, "path", [&] {
      const std::string_view text =
          as_utf8(gunzipped(file.bytes(), unpacked), context.options.get<std::string>("encoding"),
                  converted);
      return read_samples(text, rules, [&](std::span<const float> row) {
        writer.append(std::as_bytes(row));
        context.host.progress();
      });
    });
    writer.end_section();
    writer.add_number(contents.labels ? 1 : 0);
    if (contents.labels) {
      contents.labels->write_to(writer);
    }
    writer.add(contents.features);
    if (context.training == nullptr) {
      context.host.info(fmt::format("the features are {}", listed(contents.features)));
    }
    for (const std::string& note : contents.notes) {
      context.host.info(note);
    }
  }

  std::string path_;
  Index index_;
  std::span<const float> values_;
  std::optional<StoredLabels> labels_;
  Texts features_;
};

}  // namespace
}  // namespace datasets

STOKER_DATASET("csv", datasets::Csv)
