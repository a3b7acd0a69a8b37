#include <unistd.h>

#include <cmath>
#include <map>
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

constexpr const char* training_table = "data.train";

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

CsvRules rules_of(const stoker::Context& context, const Schema& schema) {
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
                 .may_lack_labels = context.may_lack_labels(),
                 .categories = options.get<Names>("categories", {}),
                 .standardises = options.has("standardise")
                                     ? std::optional(options.get<bool>("standardise"))
                                     : std::nullopt};
  rules.use(schema);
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

// Calls `read` with the table as UTF-8.
template <class Read>
auto with_text(const stoker::Options& options, Read read) {
  const auto path = options.get<std::string>("path");
  const MappedFile file(path, "path");
  std::string unpacked;
  std::string converted;
  return about(path, "path", [&] {
    return read(as_utf8(gunzipped(file.bytes(), unpacked), options.get<std::string>("encoding"),
                        converted));
  });
}

// Similar spellings aren't merged, since "Aa" and "AA" may well be two categories.
void warn_of_similar_categories(const FeatureColumn& column, const stoker::Host& host) {
  std::map<std::string, std::string> spellings;
  for (const std::string& category : column.categories) {
    if (const auto [first, is_new] = spellings.emplace(case_folded(category), category); !is_new) {
      host.warn(fmt::format(
          "{} and {} are two categories in the column {}; if they are one, spell them alike",
          in_quotes(first->second), in_quotes(category), in_quotes(column.name)));
      return;
    }
  }
}

class Csv {
 public:
  static constexpr const char* help =
      "The rows of a table such as a CSV file. The field x holds the features, and y the label.";

  static stoker::OptionList options() {
    using stoker::Option;
    return joined(
        {{Option::path("path", "The file that holds the table. The file may be gzipped.")
              .required()
              .resumable(),
          Option::text("label", "The name of the column that holds the labels.").required(),
          Option::text("features",
                       "The columns that make up x, in order. The default is every column except "
                       "the label and the columns in `ignore`. An evaluation set defaults to the "
                       "training set's columns.")
              .list()
              .resumable(),
          Option::text("ignore", "The columns to leave out of x.").list(),
          Option::text("categories",
                       "Columns to treat as categorical, such as columns of numeric codes. "
                       "Stoker detects most categorical text columns by itself.")
              .list(),
          Option::boolean("one_hot",
                          "Whether to one-hot encode categorical columns. With false, each such "
                          "column becomes a single element of x, which holds the category's "
                          "number.")
              .defaults_to("true"),
          Option::boolean("standardise",
                          "Whether to scale numeric columns to a mean of 0 and a standard "
                          "deviation of 1 over the training set. The default is true only if the "
                          "table has text or categorical columns."),
          Option::real("missing",
                       R"(What to do with a missing value, such as an empty cell or NA. "fail" )"
                       R"(refuses the file, and "drop" drops the row. "NaN" or a number fills )"
                       "the cell with that value.")
              .words({"fail", "drop", "NaN"})
              .defaults_to("fail"),
          Option::boolean("header",
                          "Whether the table has a header row. Without a header, the columns are "
                          R"(named "1", "2" and so on.)")
              .defaults_to("true"),
          Option::text("separator", R"(The character between cells, or "tab". A space matches )"
                                    R"(any number of spaces in a row. "auto" detects the )"
                                    "separator.")
              .defaults_to("auto")
              .resumable(),
          Option::text("decimal",
                       R"(The decimal mark in the table's numbers. "auto" detects the mark.)")
              .words({"auto", ".", ","})
              .defaults_to("auto")
              .resumable(),
          encoding_option()},
         LabelRules::options()});
  }

  // Only a run's first launch infers the schema. Runs share nothing, so each has a lock of its own.
  static std::optional<std::string> lock_name(const stoker::Context& context) {
    return context.host.table() == training_table && context.host.prepared().empty()
               ? std::optional(fmt::format("csv {}", ::getpid()))
               : std::nullopt;
  }

  static std::optional<std::string> prepare(const stoker::Context& context) {
    const CsvRules rules = rules_of(context, {});
    SchemaFindings findings = with_text(context.options, [&](std::string_view text) {
      return infer_schema(text, rules, [&] { context.host.progress(); });
    });
    if (!findings.warning.empty()) {
      context.host.warn(findings.warning);
    }
    for (const FeatureColumn& column : findings.schema.columns) {
      warn_of_similar_categories(column, context.host);
    }
    findings.schema.is_one_hot = context.options.get<bool>("one_hot");
    return findings.schema.columns.empty() ? std::nullopt
                                           : std::optional(findings.schema.to_json());
  }

  explicit Csv(const stoker::Context& context)
      : path_(context.options.get<std::string>("path")),
        schema_(Schema::from_json(context.host.prepared(training_table))),
        index_(context,
               fmt::format("csv{} {}", context.training != nullptr ? " to evaluate" : "",
                           schema_hash(context)),
               [&](IndexWriter& writer) { build_index(context, writer); }),
        values_(index_.next<float>()),
        labels_(index_.next_number() != 0 ? std::optional(StoredLabels(index_)) : std::nullopt),
        features_(index_.next_texts()) {}

  stoker::Fields fields() const {
    const std::vector<std::string> names =
        schema_.columns.empty() ? features_.all() : schema_.element_names();
    stoker::Fields all{{"x", stoker::f32, {std::ssize(names)}, 0, path_, false, names}};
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
    const std::span<const float> row = values_.subspan(index * features_.size(), features_.size());
    if (schema_.columns.empty()) {
      std::ranges::copy(row, out.field<float>(0).begin());
    } else {
      schema_.encode(row, out.field<float>(0));
    }
    if (labels_) {
      labels_->write(index, out, 1);
    }
  }

  // Hashes the parsed values, so that the table may be saved again in another format.
  std::string fingerprint() const {
    Fingerprint fingerprint;
    fingerprint.add(text_of(std::as_bytes(values_)));
    if (labels_) {
      labels_->add_to(fingerprint);
    }
    return fingerprint.text();
  }

 private:
  static std::string schema_hash(const stoker::Context& context) {
    Fingerprint hash;
    hash.add(context.host.prepared(training_table));
    return hash.text();
  }

  void describe_schema(const stoker::Host& host) const {
    std::vector<std::string> names;
    bool is_standardised = false;
    for (const FeatureColumn& column : schema_.columns) {
      is_standardised = is_standardised || column.mean != 0 || column.deviation != 1;
      if (!column.categories.empty()) {
        names.push_back(column.name);
      }
    }
    if (!names.empty()) {
      host.info(fmt::format("the columns of categories are {}", listed(names)));
    }
    if (is_standardised) {
      host.info("numbers are standardised by the training set's means and deviations");
    }
  }

  void build_index(const stoker::Context& context, IndexWriter& writer) const {
    const CsvRules rules = rules_of(context, schema_);
    const CsvContents contents = with_text(context.options, [&](std::string_view text) {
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
      describe_schema(context.host);
    }
    for (const std::string& note : contents.notes) {
      context.host.info(note);
    }
    for (const std::string& warning : contents.warnings) {
      context.host.warn(warning);
    }
  }

  std::string path_;
  Schema schema_;
  Index index_;
  std::span<const float> values_;
  std::optional<StoredLabels> labels_;
  Texts features_;
};

}  // namespace
}  // namespace datasets

STOKER_DATASET("csv", datasets::Csv)
