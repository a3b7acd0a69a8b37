// A config in a form that runs in another checkout of its repository. The resolved config would not
// do: its paths name the original folder, and its references no longer follow an edit.
#pragma once

#include "config/config.hpp"

namespace stoker::config {

// Returns the document as it was written, with references in place of secrets. The result lists
// each value's `key`, its `text` as an override would have it, its `base` folder and its `layer`.
Value pack_document(Node document, const Config& config);
Node unpack_document(const Value& packed);

// Returns the values that a tracker may offer for editing, by TOML key. Each has a `type`, and a
// `text` that reads back as the same value in an override.
Value editable_values(const Node& document, const Config& config);

// Moves the paths that lie under `from` to `to`. An absolute path that has no counterpart there
// stays, since it may name data that git doesn't track, unless it names code.
void relocate(Node& document, const os::Path& from, const os::Path& to);
os::Path relocated(const os::Path& path, const os::Path& from, const os::Path& to);

}  // namespace stoker::config
