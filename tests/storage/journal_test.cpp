#include <fmt/core.h>

#include <algorithm>

#include "storage/journal/metrics.hpp"
#include "storage/journal/reader.hpp"
#include "storage/journal/writer.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

using namespace stoker;

namespace {

Value metric_record(int step, const char* name, int value) {
  return Value::table(
      {{"type", "metrics"}, {"step", step}, {"values", Value::table({{name, value}})}});
}

Value rewind_record(int step) { return Value::table({{"type", "rewind"}, {"step", step}}); }

void write_journal(const os::Path& path, const std::vector<Value>& records) {
  journal::Writer writer(path);
  std::uint64_t seq = writer.tail().seq;
  for (const Value& record : records) {
    writer.append(journal::record_line(++seq, 1, record));
  }
}

std::string surviving(const os::Path& path) {
  std::string rows;
  const std::uint64_t damaged = journal::visit_surviving_metrics(
      path, [&](std::uint64_t step, const std::string& name, const Value& value) {
        rows += fmt::format("{}{}{} ", step, name, value.integer());
      });
  return rows + fmt::format("({} damaged)", damaged);
}

}  // namespace

TEST_CASE("a journal cut at any byte keeps its whole records, and goes on after them") {
  const support::Scratch folder;
  write_journal(folder.path() / "whole",
                {metric_record(1, "a", 1), metric_record(2, "a", 2), metric_record(3, "a", 3)});
  const std::string whole = os::read_file(folder.path() / "whole");
  for (std::size_t length = 0; length <= whole.size(); ++length) {
    const std::string cut = whole.substr(0, length);
    const os::Path path = folder.write("cut", cut);
    write_journal(path, {rewind_record(9)});

    journal::Reader reader(path);
    std::uint64_t records = 0;
    while (const auto record = reader.next()) {
      REQUIRE((*record)["seq"].count() == ++records);
    }
    REQUIRE(records == 1 + static_cast<std::uint64_t>(std::count(cut.begin(), cut.end(), '\n')));
    REQUIRE(reader.damaged_lines() == 0);
  }
}

TEST_CASE("numbering goes on behind a record longer than any buffer") {
  const support::Scratch folder;
  const os::Path path = folder.path() / "events";
  write_journal(path, {rewind_record(0),
                       Value::table({{"type", "log"}, {"text", std::string(200'000, 'x')}})});
  CHECK(journal::Writer(path).tail().seq == 2);
}

TEST_CASE("rewinds undo later steps, and a repeated value counts once") {
  const support::Scratch folder;
  const os::Path path = folder.path() / "events";
  write_journal(path, {metric_record(1, "a", 1), metric_record(2, "a", 1), metric_record(2, "b", 1),
                       metric_record(3, "a", 1), metric_record(4, "a", 1), rewind_record(3),
                       metric_record(4, "a", 2), rewind_record(2), metric_record(2, "b", 3),
                       metric_record(3, "a", 3)});
  CHECK(surviving(path) == "1a1 2a1 2b3 3a3 (0 damaged)");
}

TEST_CASE("a changed digit costs its line and no other") {
  const support::Scratch folder;
  write_journal(folder.path() / "whole",
                {metric_record(1, "a", 5), metric_record(2, "a", 6), metric_record(3, "a", 7)});
  std::string text = os::read_file(folder.path() / "whole");
  text[text.find(R"("a":6)") + 4] = '8';
  CHECK(surviving(folder.write("damaged", text)) == "1a5 3a7 (1 damaged)");
}
