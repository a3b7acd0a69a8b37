// The host's services, and what an instance is made from. abi/host.h has the contracts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stoker/cpp/helper.hpp>
#include <stoker/cpp/options.hpp>
#include <stoker/cpp/rng.hpp>
#include <string>
#include <string_view>

namespace stoker {

// A plugin builds a cache entry in this buffer.
class Buffer {
 public:
  explicit Buffer(stoker_buffer* raw) : raw_(raw) {}

  // Keeps the contents, but may move them.
  std::span<std::byte> resize(std::size_t bytes) const {
    void* data = nullptr;
    detail::throwing(raw_->resize, raw_, bytes, &data);
    return {static_cast<std::byte*>(data), bytes};
  }

 private:
  stoker_buffer* raw_;
};

class Host {
 public:
  explicit Host(const stoker_host* raw) : raw_(raw) {}

  std::string_view table() const { return raw_->table; }
  unsigned rank() const { return raw_->rank; }
  unsigned ranks() const { return raw_->ranks; }
  unsigned threads() const { return raw_->threads; }
  Rng rng() const { return Rng(raw_->random_key); }
  DLDevice device() const { return raw_->device; }
  bool is_deterministic() const { return raw_->deterministic != 0; }

  // Returns the result of `prepare` for `table`, by default this instance's, or "" without one.
  std::string_view prepared(const char* table = nullptr) const {
    const char* result = raw_->prepared(raw_, table != nullptr ? table : raw_->table);
    return result != nullptr ? result : "";
  }

  void info(const std::string& text) const { raw_->log(raw_, STOKER_LOG_INFO, text.c_str()); }
  void warn(const std::string& text) const { raw_->log(raw_, STOKER_LOG_WARNING, text.c_str()); }
  void progress() const { raw_->progress(raw_); }
  void finish_early(const std::string& reason) const { raw_->finish_early(raw_, reason.c_str()); }

  void log_scalar(const char* name, double value) const { raw_->log_scalar(raw_, name, value); }
  void log_text(const std::string& name, const std::string& text) const {
    detail::throwing(raw_->log_text, raw_, name.c_str(), text.c_str());
  }
  void log_image(const std::string& name, std::span<const std::uint8_t> pixels,
                 std::uint32_t height, std::uint32_t width) const {
    const std::size_t area = std::size_t{height} * width;
    const std::size_t channels = area > 0 && pixels.size() % area == 0 ? pixels.size() / area : 0;
    detail::throwing(raw_->log_image, raw_, name.c_str(), pixels.data(), height, width,
                     static_cast<std::uint32_t>(channels));
  }
  void log_file(const std::string& name, const std::string& path) const {
    detail::throwing(raw_->log_file, raw_, name.c_str(), path.c_str());
  }

  const void* extension(const char* name) const { return raw_->extension(raw_, name); }

  Helper spawn(const Command& command) const { return {raw_, command}; }

  template <std::invocable<Buffer> Build>
  std::span<const std::byte> cache(const std::string& key, Build build) const {
    const stoker_build_fn call = [](void* context, stoker_buffer* buffer, stoker_error* error) {
      return detail::catching(error, [&] { (*static_cast<Build*>(context))(Buffer(buffer)); });
    };
    const void* data = nullptr;
    std::size_t bytes = 0;
    detail::throwing(raw_->cache, raw_, key.c_str(), call, &build, &data, &bytes);
    return {static_cast<const std::byte*>(data), bytes};
  }

  const stoker_host* raw() const { return raw_; }

 private:
  const stoker_host* raw_;
};

struct Context {
  Options options;
  Host host;
  const stoker_run* run;         // for models and hooks
  const stoker_set* training;    // for an evaluation set's dataset
  stoker_state_reader* weights;  // for a model that takes them; read them with a StateReader
  stoker_task task;

  explicit Context(const stoker_context* raw)
      : options(raw->options),
        host(raw->host),
        run(raw->run),
        training(raw->training),
        weights(raw->weights),
        task(raw->task) {}

  // Says whether a dataset may have no labels, because its set is only used to predict.
  bool may_lack_labels() const { return task == STOKER_TASK_PREDICT && training != nullptr; }

  // Returns "train" first, then the evaluation sets. Only models and hooks may call this.
  std::span<const stoker_set* const> sets() const { return {run->sets, run->set_count}; }
};

// Returns null if the set has no such field.
inline const stoker_field* find_field(const stoker_set& set, std::string_view name) {
  for (const stoker_field* field : std::span(set.fields, set.field_count)) {
    if (name == field->name) {
      return field;
    }
  }
  return nullptr;
}

}  // namespace stoker
