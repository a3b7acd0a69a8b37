#pragma once

#include <stoker/plugin.h>

#include <map>
#include <string>

#include "foundation/base/value.hpp"
#include "foundation/os/memory.hpp"

namespace stoker::plugin {

// Build once, map everywhere. The probe appends entries to one piece of shared memory, and hands
// their index to later processes, so nobody ever waits for another's build, and nothing is left
// on disk to go stale.
class Cache {
 public:
  enum class Role { builder, reader };

  Cache(Role role, const os::Fd& memory, Value index)
      : role_(role), memory_(&memory), index_(std::move(index)) {}

  // As stoker_host.cache.
  stoker_status get(const std::string& key, stoker_build_fn build, void* context,
                    std::string_view& bytes, stoker_error* error);

  // Unlike a plugin's, their keys don't tell one config from another.
  static constexpr std::string_view core_prefix = "core's ";
  // For the core's own entries: `bytes` are stored if it lacks the key.
  std::string_view keep(const std::string& key, std::string_view bytes);

  const Value& index() const { return index_; }

 private:
  stoker_status build_entry(const std::string& key, stoker_build_fn build, void* context,
                            stoker_error* error);

  Role role_;
  const os::Fd* memory_;
  Value index_;
  std::map<std::string, os::Mapping> mapped_;
};

}  // namespace stoker::plugin
