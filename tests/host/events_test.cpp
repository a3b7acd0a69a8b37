#include "host/tracking/events.hpp"

#include "storage/journal/writer.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

using namespace stoker;

// Otherwise the watchdog would take a tracker that rereads a long journal for hung.
TEST_CASE("a tracker shows progress for each record that it rereads without delivering") {
  constexpr std::uint64_t steps = 100;
  const support::Scratch scratch;
  const journal::RunFolder folder(scratch.path());
  {
    journal::Writer writer(folder.events());
    for (std::uint64_t step = 1; step <= steps; ++step) {
      writer.append(journal::record_line(
          step, 1,
          Value::table(
              {{"type", "metrics"}, {"step", step}, {"values", Value::table({{"loss", 0.5}})}})));
    }
  }
  const std::uint64_t bytes = std::filesystem::file_size(folder.events());

  tracking::Position from{.seq = steps + 1};
  std::uint64_t readings = 1;
  SECTION("on the way to its cursor") {}
  SECTION("for the metrics that a rewind repeats, too") {
    from.rewind_offset = bytes;
    readings = 2;
  }
  ipc::ThreadStatus thread_status{};
  REQUIRE(tracking::EventSource(folder, from, thread_status).next_batch(1, bytes).empty());
  REQUIRE(thread_status.progress() >= readings * steps);
}
