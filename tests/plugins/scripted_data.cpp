#include <algorithm>
#include <cmath>
#include <cstdio>

#include "mischief.hpp"

namespace {

// x starts with the sample's index and a random draw.
class ScriptedData {
 public:
  static stoker::OptionList options() {
    using stoker::Option;
    return mischief::with_fault_options({
        Option::integer("samples", "").defaults_to("10"),
        Option::integer("features", "").defaults_to("3").at_least(3),
        Option::boolean("ragged", "Adds a field of index * 1000 pairs, and one of opaque bytes.")
            .defaults_to("false"),
        Option::path("reads", "Gets a line for each read.").resumable(),
        Option::path("builds", "Gets a line for each build of a cache entry.").resumable(),
        Option::text("say", "Printed on each read."),
        Option::integer("fault_pass", "The only pass in which the fault happens.").resumable(),
        Option::path("outage", "While this file exists, every read fails.").resumable(),
        Option::text("token", "").secret(),
        Option::any("anything", ""),
        Option::path("files", "").table(),
    });
  }

  explicit ScriptedData(const stoker::Context& context)
      : options_(context.options), table_(context.host.table()), fault_(options_) {
    if (options_.has("builds")) {
      const auto entry = context.host.cache("entry", [&](stoker::Buffer buffer) {
        mischief::append_line(options_.get<std::string>("builds"), "built");
        std::ranges::fill(buffer.resize(100), std::byte{7});
        buffer.resize(1U << 20U).back() = std::byte{9};
      });
      if (entry.front() != std::byte{7} || entry.back() != std::byte{9}) {
        throw std::runtime_error("the cache lost its contents");
      }
    }
  }

  stoker::Fields fields() const {
    stoker::Fields all{
        {"x", stoker::f32, {options_.get<std::int64_t>("features")}, 0, "/scripted/inputs"},
        {"y", stoker::i64, {}, 2, "/scripted/labels"}};
    if (options_.get<bool>("ragged")) {
      all.insert(all.end(),
                 {{"pairs", stoker::i32, {stoker::varying, 2}}, stoker::Field::bytes("note")});
    }
    return all;
  }

  std::uint64_t size() const { return options_.get<std::uint64_t>("samples"); }

  void read(std::uint64_t index, stoker::Rng rng, stoker::Sample out) const {
    if (options_.has("reads")) {
      mischief::append_line(
          options_.get<std::string>("reads"),
          table_ + " " + std::to_string(out.pass()) + " " + std::to_string(index));
    }
    if (options_.has("outage") &&
        ::access(options_.get<std::string>("outage").c_str(), F_OK) == 0) {
      throw std::runtime_error("the server is down");
    }
    if (options_.has("say")) {
      std::puts(options_.get<std::string>("say").c_str());
    }

    const std::span<float> x = out.field<float>(0);
    std::ranges::fill(x, 0.0F);
    x[1] = rng.uniform();
    if (options_.get<bool>("ragged") && index > 0) {
      std::ranges::fill(out.field<std::int32_t>(2, {static_cast<std::int64_t>(index) * 1000, 2}),
                        static_cast<std::int32_t>(index));
      const std::string note = "sample " + std::to_string(index);
      std::ranges::copy(note, out.field<std::uint8_t>(3, {std::ssize(note)}).begin());
    }
    // Last, so that a failed sample is half written.
    const bool is_spared = options_.get<std::uint64_t>("fault_pass", out.pass()) != out.pass();
    const std::string fault = is_spared ? "" : fault_.strike(index);
    x[0] = fault == "nan" ? NAN : static_cast<float>(index);
    out.field<std::int64_t>(1)[0] = fault == "label" ? 77 : static_cast<std::int64_t>(index % 2);
  }

 private:
  stoker::Options options_;
  std::string table_;
  mischief::Fault fault_;
};

}  // namespace

STOKER_DATASET("scripted_data", ScriptedData)
