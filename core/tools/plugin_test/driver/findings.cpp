#include "tools/plugin_test/driver/findings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "foundation/base/text.hpp"
#include "foundation/os/files.hpp"
#include "host/plugin/guarding.hpp"

namespace stoker::plugin_test {
namespace {

struct Check {
  const char* name;
  bool spoils_results;
  const char* cure;
};

// The checks are shown in this order. docs/plugins.md says how each check is made.
constexpr std::array<Check, 16> contract_checks{{
    {"runs", true, "Fix that first; `stoker run CONFIG --debug` stops there under a debugger."},
    {"inside", true,
     "Write no more elements than the field's shape has, in the type that it declares."},
    {"written", true,
     "Write every byte, padding too, and don't add to what is there: the memory holds an earlier "
     "batch."},
    {"input", true, "Only read the input, and only within the box that `needs` gives."},
    {"order", true,
     "Keep no state from one sample to the next, and draw only from the sample's own random "
     "stream; in Python, from the global generators."},
    {"process", true,
     "Depend on no pid, clock, address or unseeded generator, and sort what a folder lists; seed "
     "from the `rng` that `read` gets."},
    {"repeat", true,
     "Draw only from the host's and the batch's random streams, and add numbers up in an order "
     "that no thread's timing decides."},
    {"resume", true,
     "Have `save` write, and `load` restore, all that a later step reads: the optimizer's "
     "moments, counters and generators too."},
    {"rewind", false,
     "After a crash, steps are made again: accept a step that has come before, and keep the later "
     "value."},
    {"durable", false,
     "A batch counts as delivered when the call returns: write it out in `flush`."},
    {"replay", false,
     "After an outage a fresh instance gets the last batch again: append to what exists, and "
     "store each event's `seq`, or pass over those that you have."},
    {"files", false, "Close each file, socket and pipe that a call opens, or keep and reuse one."},
    {"threads", false,
     "Keep one pool of at most `host.threads()`, and join it when the instance is destroyed."},
    {"memory", false,
     "Free what a call allocates, and put a bound on any cache or history. If a model's cache is "
     "only slow to fill, test with more train.steps."},
    {"forks", false,
     "Start programs with `host.spawn`, or Python's `subprocess`; data.workers reads in parallel."},
    {"signals", false,
     "Remove the handler, and write `on_signal`, `on_stop_request` or `on_shutdown`."},
}};

const char* verdict_word(Verdict verdict) {
  constexpr std::array words{"ok", "untested", "note", "failed"};
  return words.at(static_cast<std::size_t>(verdict));
}

}  // namespace

void Findings::add_table(const std::string& table, const std::string& kind,
                         const std::string& plugin, const std::string& library) {
  tables_.push_back({table, kind, plugin, library});
}

void Findings::add(const std::string& table, const std::string& check, Verdict verdict,
                   const std::string& text) {
  const auto found = std::ranges::find(tables_, table, &Table::name);
  if (found == tables_.end()) {
    return;
  }
  if (Result& result = found->results[check]; verdict > result.verdict) {
    result = {verdict, text};
  }
  // The guard reports forks and handlers when they happen, so without a report both checks pass.
  if (check == "runs" && verdict == Verdict::ok) {
    found->results.try_emplace("forks");
    found->results.try_emplace("signals");
  }
}

void Findings::add_record(const Value& record) {
  if (record["type"] != Value("finding")) {
    return;
  }
  const std::string& table = record["table"].text();
  const std::string& check = record["check"].text();
  auto verdict = static_cast<Verdict>(record["verdict"].integer());
  std::string text = record["text"].text();
  if (const auto found = std::ranges::find(tables_, table, &Table::name);
      found != tables_.end() && record.has("library")) {
    const std::string file = os::Path(record["library"].text()).filename();
    const bool is_own = file == os::Path(found->library).filename() || file == plugin::python_code;
    text = fmt::format("{} {}", is_own ? "it" : "its library " + file, text);
    if (!is_own && check == "signals") {
      verdict = Verdict::note;
      text += "; Stoker keeps the signal, and calls that handler in its turn";
    }
  }
  add(table, check, verdict, text);
}

bool Findings::has_passed() const {
  return std::ranges::all_of(tables_, [](const Table& table) {
    return std::ranges::none_of(
        table.results, [](const auto& result) { return result.second.verdict == Verdict::failed; });
  });
}

bool Findings::has_wrong_results() const {
  return std::ranges::any_of(tables_, [](const Table& table) {
    return std::ranges::any_of(contract_checks, [&](const Check& check) {
      const auto result = table.results.find(check.name);
      return check.spoils_results && result != table.results.end() &&
             result->second.verdict == Verdict::failed;
    });
  });
}

Value Findings::to_value() const {
  Value all = Value::table({{"passed", has_passed()}, {"tables", Value::table()}});
  for (const Table& table : tables_) {
    Value checks = Value::table();
    for (const Check& check : contract_checks) {
      if (const auto found = table.results.find(check.name); found != table.results.end()) {
        const auto& [verdict, text] = found->second;
        checks.set(check.name,
                   Value::table({{"verdict", verdict_word(verdict)},
                                 {"text", text},
                                 {"fix", verdict == Verdict::failed ? check.cure : ""}}));
      }
    }
    if (checks.entries().empty()) {
      checks.set("runs", Value::table({{"verdict", verdict_word(Verdict::untested)},
                                       {"text", "what comes before it has to pass first"},
                                       {"fix", ""}}));
    }
    all.slot("tables").set(
        table.name,
        Value::table({{"kind", table.kind}, {"plugin", table.plugin}, {"checks", checks}}));
  }
  return all;
}

std::string Findings::text() const {
  const Value all = to_value();
  std::string text;
  std::uint64_t failures = 0;
  std::uint64_t passes = 0;
  for (const auto& [name, table] : all["tables"].entries()) {
    std::vector<std::string> passed;
    std::string rest;
    for (const auto& [check, result] : table["checks"].entries()) {
      const std::string& verdict = result["verdict"].text();
      const std::string lines = join(split(result["text"].text(), '\n'), "\n            ");
      if (verdict == "ok") {
        passed.push_back(check);
      } else if (verdict == "failed") {
        ++failures;
        rest +=
            fmt::format("  FAILED    {}: {}\n  fix       {}\n", check, lines, result["fix"].text());
      } else {
        rest += fmt::format("  {:<9} {}: {}\n", verdict, check, lines);
      }
    }
    passes += passed.size();
    text += fmt::format("{} ({} {})\n{}{}", name, table["kind"].text(), table["plugin"].text(),
                        passed.empty() ? "" : "  ok        " + join(passed, ", ") + "\n", rest);
  }
  return text + fmt::format("\n{} passed, {} failed\n", counted(passes, "check"), failures);
}

}  // namespace stoker::plugin_test
