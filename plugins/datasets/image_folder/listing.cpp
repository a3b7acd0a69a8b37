#include "image_folder/listing.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <map>
#include <system_error>

#include "common/bytes.hpp"
#include "common/files.hpp"
#include "common/words.hpp"
#include "images/image.hpp"

namespace datasets {
namespace {

struct Entry {
  std::string name;
  std::uint64_t bytes;
};

struct Folder {
  std::vector<Entry> files;
  std::vector<std::string> folders;
  std::pair<dev_t, ino_t> identity;
};

bool is_hidden(std::string_view name) {
  return name.starts_with('.') ||
         is_among(name, {"__MACOSX", "@eaDir", "__pycache__", "lost+found"});
}

Folder read_folder(const std::string& path, const std::function<void()>& progress) {
  const auto close = [](DIR* opened) { ::closedir(opened); };
  const std::unique_ptr<DIR, decltype(close)> opened(::opendir(path.c_str()), close);
  const auto expect = [&](bool holds) {
    if (!holds) {
      throw stoker::BadInput(fmt::format("cannot list {}: {}; check the path", path,
                                         std::generic_category().message(errno)),
                             "root");
    }
  };
  struct stat status {};
  expect(opened && ::fstat(::dirfd(opened.get()), &status) == 0);
  Folder folder{{}, {}, {status.st_dev, status.st_ino}};
  while (const dirent* entry = (errno = 0, ::readdir(opened.get()))) {
    progress();
    if (is_hidden(entry->d_name)) {
      continue;
    }
    // A broken link is listed, so that reading it reports its name.
    const bool exists = ::fstatat(::dirfd(opened.get()), entry->d_name, &status, 0) == 0;
    if (exists && S_ISDIR(status.st_mode)) {
      folder.folders.emplace_back(entry->d_name);
    } else if (!exists || S_ISREG(status.st_mode)) {
      folder.files.push_back(
          {entry->d_name, exists ? static_cast<std::uint64_t>(status.st_size) : 0});
    }
  }
  expect(errno == 0);
  std::ranges::sort(folder.files, {}, &Entry::name);
  std::ranges::sort(folder.folders);
  return folder;
}

bool starts_like_image(const std::string& path) {
  try {
    std::string room;
    return is_image(OpenFile(path).read(0, 4, room));
  } catch (const stoker::BadInput&) {
    return false;
  }
}

class Lister {
 public:
  Lister(std::string root, const std::function<void()>& progress)
      : root_(std::move(root)), progress_(&progress) {}

  ImageListing run(bool with_loose_ones) {
    const Folder top = read_folder(root_, *progress_);
    listing_.folders = top.folders;
    ancestors_ = {top.identity};
    for (const std::string& name : top.folders) {
      std::map<std::string, std::vector<Entry>> files;
      gather(name, files);
      for (const auto& [folder, entries] : files) {
        for (const Entry& entry : entries) {
          consider(folder + "/" + entry.name, entry.bytes);
        }
      }
      listing_.ends.push_back(listing_.paths.size());
    }
    for (const Entry& entry : with_loose_ones ? top.files : std::vector<Entry>()) {
      consider(entry.name, entry.bytes);
    }
    return std::move(listing_);
  }

 private:
  void gather(const std::string& below, std::map<std::string, std::vector<Entry>>& files) {
    Folder folder = read_folder(root_ + "/" + below, *progress_);
    if (std::ranges::count(ancestors_, folder.identity) > 0) {
      return;  // a symbolic link has formed a cycle
    }
    files[below] = std::move(folder.files);
    ancestors_.push_back(folder.identity);
    for (const std::string& name : folder.folders) {
      gather(fmt::format("{}/{}", below, name), files);
    }
    ancestors_.pop_back();
  }

  // A file with an image's extension isn't opened yet. That would be slow, and a damaged image
  // should be reported when it is read, not skipped.
  void consider(const std::string& path, std::uint64_t bytes) {
    const std::string ending = lower_case(path.substr(std::min(path.rfind('.'), path.size())));
    if (is_among(ending, {".jpg", ".jpeg", ".png"}) || starts_like_image(root_ + "/" + path)) {
      listing_.paths.add(path);
      listing_.fingerprint.add(path);
      listing_.fingerprint.add_number(bytes);
    } else if (is_among(ending, {".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".heic",
                                 ".avif"})) {
      listing_.foreign.push_back(path);
    }
    (*progress_)();
  }

  std::string root_;
  const std::function<void()>* progress_;
  std::vector<std::pair<dev_t, ino_t>> ancestors_;
  ImageListing listing_;
};

}  // namespace

ImageListing list_images(const std::string& root, bool with_loose_ones,
                         const std::function<void()>& progress) {
  return Lister(root, progress).run(with_loose_ones);
}

}  // namespace datasets
