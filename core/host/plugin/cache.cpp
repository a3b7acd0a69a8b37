#include "host/plugin/cache.hpp"

#include <fcntl.h>

#include <cstring>

#include "host/plugin/errors.hpp"

namespace stoker::plugin {
namespace {

constexpr std::string_view cache_purpose = "the dataset's cache";

// An entry that is being built, at the end of `memory`.
struct Draft : stoker_buffer {
  const os::Fd* memory;
  std::uint64_t offset;
  os::Mapping mapping;

  explicit Draft(const os::Fd& in)
      : stoker_buffer{sizeof(stoker_buffer), &Draft::resize_draft},
        memory(&in),
        offset(os::round_up(os::shared_memory_size(in), os::page_size())) {}

  static stoker_status resize_draft(stoker_buffer* self, std::size_t bytes, void** data,
                                    stoker_error* error) {
    auto& draft = *static_cast<Draft*>(self);
    return answering(error, [&] {
      os::grow_shared_memory(*draft.memory, draft.offset + bytes, cache_purpose);
      draft.mapping =
          os::Mapping(*draft.memory, draft.offset, bytes, os::Access::read_write, cache_purpose);
      *data = draft.mapping.data();
    });
  }

  // Frees the memory beyond the entry, since builders often allocate too much and then shrink.
  void release_beyond(std::uint64_t kept_bytes) const {
    const std::uint64_t end = offset + kept_bytes;
    const std::uint64_t allocated = os::shared_memory_size(*memory);
    if (allocated > end) {
      ::fallocate(memory->get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<off_t>(end), static_cast<off_t>(allocated - end));
    }
  }
};

}  // namespace

stoker_status Cache::build_entry(const std::string& key, stoker_build_fn build, void* context,
                                 stoker_error* error) {
  const os::Fd own = role_ == Role::reader ? os::make_shared_memory("stoker-cache") : os::Fd();
  Draft draft(own ? own : *memory_);
  const stoker_status status = build(context, &draft, error);
  draft.release_beyond(status == STOKER_OK ? draft.mapping.size() : 0);
  if (status == STOKER_OK) {
    mapped_[key] = os::Mapping(*draft.memory, draft.offset, draft.mapping.size(), os::Access::read,
                               cache_purpose);
    if (!own) {
      index_.set(key, Value::table({{"offset", draft.offset}, {"bytes", draft.mapping.size()}}));
    }
  }
  return status;
}

stoker_status Cache::get(const std::string& key, stoker_build_fn build, void* context,
                         std::string_view& bytes, stoker_error* error) {
  if (!mapped_.contains(key)) {
    if (index_.has(key)) {
      mapped_[key] = os::Mapping(*memory_, index_[key]["offset"].count(),
                                 index_[key]["bytes"].count(), os::Access::read, cache_purpose);
    } else if (const stoker_status status = build_entry(key, build, context, error);
               status != STOKER_OK) {
      return status;
    }
  }
  bytes = mapped_.at(key).bytes();
  return STOKER_OK;
}

std::string_view Cache::keep(const std::string& key, std::string_view bytes) {
  const stoker_build_fn copy = [](void* context, stoker_buffer* buffer, stoker_error* error) {
    const std::string_view from = *static_cast<std::string_view*>(context);
    void* to = nullptr;
    const stoker_status status = buffer->resize(buffer, from.size(), &to, error);
    if (status == STOKER_OK) {
      std::memcpy(to, from.data(), from.size());
    }
    return status;
  };
  std::string_view stored;
  if (ErrorSink error;
      get(std::string(core_prefix) + key, copy, &bytes, stored, &error) != STOKER_OK) {
    throw failed(error.text);
  }
  return stored;
}

}  // namespace stoker::plugin
