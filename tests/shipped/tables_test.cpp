#include <fmt/core.h>
#include <rapidcheck.h>

#include "audio/manifest.hpp"
#include "csv/samples.hpp"
#include "support/catch.hpp"
#include "tables/numbers.hpp"

namespace {

// A way to save a table.
struct Dialect {
  char separator = *rc::gen::element(',', ';', '\t', '|');
  char mark = *rc::gen::element('.', ',');
  bool groups_thousands = *rc::gen::arbitrary<bool>();
  bool quotes_all = *rc::gen::arbitrary<bool>();
  std::string line_end = *rc::gen::element<std::string>("\n", "\r\n", "\r", "\n\n");
  std::string title =
      *rc::gen::element<std::string>("", "Results, 2024; by label\n", "\n\"Draft\" copy\n\n");

  std::string cell(const std::string& text) const {
    if (!quotes_all && text.find_first_of(std::string("\"\n") + separator) == std::string::npos) {
      return text;
    }
    std::string quoted = "\"";
    for (const char letter : text) {
      quoted.append(letter == '"' ? 2 : 1, letter);
    }
    return quoted + '"';
  }

  std::string number(int eighths) const {
    std::string text = std::to_string(std::abs(eighths) / 8);
    if (groups_thousands && text.size() > 3) {
      text.insert(text.size() - 3, 1, mark == '.' ? ',' : '.');
    }
    if (eighths % 8 != 0) {
      text += mark + fmt::format("{}", std::abs(eighths) % 8 / 8.0).substr(2);
    }
    return cell((eighths < 0 ? "-" : "") + text);
  }

  std::string row(const std::string& first, const std::string& second) const {
    return first + separator + second + line_end;
  }
};

}  // namespace

TEST_CASE("a table in any dialect is read rightly, or called ambiguous") {
  CHECK(rc::check([] {
    const Dialect dialect;
    const auto eighths =
        *rc::gen::nonEmpty(rc::gen::container<std::vector<int>>(rc::gen::inRange(-80'000, 80'000)));
    std::vector<std::string> labels;
    std::string text = dialect.title + dialect.row(dialect.cell("size"), dialect.cell("Label"));
    for (const int each : eighths) {
      labels.push_back(
          *rc::gen::element<std::string>("a", "b, c", "d;e", "say \"f\"", "two\nlines"));
      text += dialect.row(dialect.number(each), dialect.cell(labels.back()));
    }
    std::vector<int> found;
    datasets::CsvContents contents;
    const std::string refusal = support::message_of([&] {
      contents = datasets::read_samples(text, {"label"}, [&](std::span<const float> row) {
        found.push_back(static_cast<int>(8 * row[0]));
      });
    });
    // A half or a quarter shows the mark. Without one, 1.234 between commas is taken for a
    // fraction.
    const bool shows_mark =
        std::ranges::any_of(eighths, [](int each) { return each % 8 != 0 && each % 2 == 0; });
    if (!shows_mark && (support::mentions(refusal, "set decimal") ||
                        (dialect.separator == ',' && dialect.mark == ','))) {
      return;
    }
    RC_ASSERT(refusal.empty());
    RC_ASSERT(found == eighths);
    for (std::size_t row = 0; row < labels.size(); ++row) {
      RC_ASSERT(contents.labels->names.at(
                    static_cast<std::size_t>(contents.labels->numbers.at(row))) == labels[row]);
    }
  }));
}

TEST_CASE("any double is read back exactly, with either mark") {
  CHECK(rc::check([](double value) {
    std::string text = fmt::format("{}", value);
    RC_ASSERT(datasets::parse_number(text, '.') == value);
    std::ranges::replace(text, '.', ',');
    RC_ASSERT(datasets::parse_number(text, ',') == value);
  }));
  for (const char* text : {"1,23", "0,123", "1,2345", "1234,567", "1.5.2", "12 34", "--1", "1-",
                           "$", "inf", "0x1", "1e", "(-1)"}) {
    INFO(text);
    CHECK(!datasets::parse_number(text, '.'));
  }
}

TEST_CASE("a manifest's segments are the same in a table and in each form of JSON") {
  CHECK(rc::check([] {
    const Dialect dialect;
    const auto starts =
        *rc::gen::nonEmpty(rc::gen::container<std::vector<int>>(rc::gen::inRange(0, 4000)));
    std::string table = dialect.title + dialect.row("Path", "Start");
    std::string lines;
    std::string by_id;
    for (const int start : starts) {
      const std::string entry = fmt::format(R"({{"path": "a.wav", "start": {}.5}})", start);
      table += dialect.row("a.wav", dialect.number(8 * start + 4));
      lines += entry + "\n";
      by_id += fmt::format(R"({}"{}": {})", by_id.empty() ? "{" : ",\n", by_id.size(), entry);
    }
    for (const std::string& text : {table, lines, by_id + "}"}) {
      const datasets::Manifest manifest = datasets::read_manifest(text, {}, [] {});
      RC_ASSERT(std::ranges::equal(
          manifest.timings, starts,
          [](datasets::Timing timing, int start) { return timing.start == start + 0.5; }));
    }
  }));
}
