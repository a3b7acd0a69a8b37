#include "foundation/os/draft.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "foundation/os/random.hpp"

namespace stoker::os {
namespace {

File make_hidden_file(const Path& folder, Readers readers) {
  return {folder / (".stoker-" + random_token()), O_RDWR | O_CREAT | O_EXCL, readers};
}

}  // namespace

// The file is created and then unlinked, since network file systems have no O_TMPFILE.
File make_nameless_file(const Path& folder) {
  File file = make_hidden_file(folder, Readers::owner);
  ::unlink(file.path().c_str());
  return file;
}

Draft::Draft(Path path)
    : path_(std::move(path)), file_(make_hidden_file(path_.parent_path(), Readers::any)) {}

Draft::~Draft() { ::unlink(file_.path().c_str()); }

const Path& Draft::commit() {
  file_.sync();
  os::rename(file_.path(), path_);
  return path_;
}

}  // namespace stoker::os
