#include "tools/plugin_test/checks/sample_run.hpp"

#include "foundation/base/checksum.hpp"
#include "foundation/os/clock.hpp"
#include "host/plugin/png.hpp"

namespace stoker::plugin_test {

std::vector<Batch> write_sample_run(const os::Path& folder) {
  constexpr std::uint64_t last_step = 48;
  constexpr std::uint64_t checkpoint_step = 44;
  constexpr stoker_event_kind kind_of_the_future = 1000;
  std::vector<Batch> batches;
  // Six digits survive a float32, and a stream's default precision.
  std::uint64_t seq = 830'000;
  double value = 710'000;
  std::uint64_t step = 0;
  const double start = os::unix_seconds();
  const auto add = [&](tracking::Event event) {
    event.after.seq = ++seq;
    event.step = step;
    event.time = start + static_cast<double>(batches.size()) / 1000;
    if (batches.empty() || !goes_in_bulk(event) || !goes_in_bulk(batches.back().back()) ||
        batches.back().size() == 2) {
      batches.emplace_back();
    }
    batches.back().push_back(std::move(event));
  };
  const auto train = [&] {
    while (step < last_step) {
      ++step;
      add({.kind = STOKER_EVENT_METRIC, .name = "train/loss", .value = value += 7});
    }
  };
  const auto file = [&](const char* name, std::string_view bytes) {
    os::replace_file(folder / name, bytes);
    return (folder / name).string();
  };
  const std::uint8_t pixel = 0;
  const std::string no_tensors("\x08\0\0\0\0\0\0\0{}      ", 16);

  add({.kind = STOKER_EVENT_START, .text = "seed = 0\n", .settings = Value::table({{"seed", 0}})});
  add({.kind = STOKER_EVENT_LOG, .name = "info", .text = "a line of the log"});
  add({.kind = STOKER_EVENT_TEXT, .name = "text", .text = "some text"});
  add({.kind = STOKER_EVENT_IMAGE,
       .name = "image",
       .path = file("image.png", plugin::encode_png(&pixel, 1, 1, 1)),
       .width = 1,
       .height = 1});
  add({.kind = STOKER_EVENT_FILE, .name = "file", .path = file("file.txt", "a file\n")});
  add({.kind = kind_of_the_future});
  train();
  add({.kind = STOKER_EVENT_ALERT, .name = "crash", .text = "a made-up crash"});
  step = checkpoint_step;
  add({.kind = STOKER_EVENT_REWIND});
  train();
  add({.kind = STOKER_EVENT_MODEL, .path = file("model.safetensors", no_tensors)});
  add({.kind = STOKER_EVENT_END, .name = "completed"});
  return batches;
}

Traces::Traces(const os::Path& folder) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) {
      contents_ += '\n' + os::try_read_file(entry.path()).value_or("") + '\n';
    }
  }
}

std::size_t Traces::count(std::string_view bytes) const {
  std::size_t found = 0;
  for (std::size_t at = 0; (at = contents_.find(bytes, at)) != std::string::npos; ++at) {
    ++found;
  }
  return found;
}

// Digits that are part of a longer number, such as a time, don't count.
std::size_t Traces::count_digits(std::uint64_t number) const {
  const std::string digits = std::to_string(number);
  const auto is_digit = [&](std::size_t at) {
    return contents_[at] >= '0' && contents_[at] <= '9';
  };
  std::size_t found = 0;
  for (std::size_t at = 0; (at = contents_.find(digits, at)) != std::string::npos; ++at) {
    found += is_digit(at - 1) || contents_[at - 1] == '.' || is_digit(at + digits.size()) ? 0U : 1U;
  }
  return found;
}

std::size_t Traces::of_value(double value) const {
  const auto single = static_cast<float>(value);
  return count_digits(static_cast<std::uint64_t>(value)) + count(bytes_of(std::span(&value, 1))) +
         count(bytes_of(std::span(&single, 1)));
}

bool Traces::has_seq(std::uint64_t seq) const {
  const auto narrow = static_cast<std::uint32_t>(seq);
  return count_digits(seq) + count(bytes_of(std::span(&narrow, 1))) > 0;
}

}  // namespace stoker::plugin_test
