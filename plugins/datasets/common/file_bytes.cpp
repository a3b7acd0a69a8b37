#include "common/file_bytes.hpp"

#define ZLIB_CONST
#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <functional>

#include "common/bytes.hpp"

namespace datasets {
namespace {

using Resize = std::function<std::span<std::byte>(std::size_t)>;

[[noreturn]] void refuse_stream(std::string_view compressed) {
  refuse(
      "is truncated or damaged: its {} bytes are not a whole compressed stream; copy or download "
      "it again",
      compressed.size());
}

// zlib can stop after any number of bytes. libdeflate is faster, but needs the size beforehand.
class InflateStream {
 public:
  enum class Format { gzip = 16 + MAX_WBITS, raw = -MAX_WBITS };

  InflateStream(std::string_view compressed, Format format) : compressed_(compressed) {
    if (inflateInit2(&stream_, static_cast<int>(format)) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  InflateStream(const InflateStream&) = delete;
  InflateStream& operator=(const InflateStream&) = delete;
  ~InflateStream() { inflateEnd(&stream_); }

  std::size_t bytes_consumed() const { return consumed_; }

  // Returns the number of bytes written, which is less than to.size() only at the stream's end.
  std::size_t read(std::span<std::byte> to) {
    stream_.next_out = reinterpret_cast<Bytef*>(to.data());
    stream_.avail_out = static_cast<uInt>(to.size());
    while (stream_.avail_out > 0 && !has_ended_) {
      const std::string_view piece = compressed_.substr(consumed_, UINT32_MAX);
      stream_.next_in = reinterpret_cast<const Bytef*>(piece.data());
      stream_.avail_in = static_cast<uInt>(piece.size());
      const int result = ::inflate(&stream_, Z_NO_FLUSH);
      consumed_ += piece.size() - stream_.avail_in;
      if (result == Z_STREAM_END) {
        // As in gzip itself, members may follow each other, and any other trailing data is ignored.
        has_ended_ = !is_gzip(compressed_.substr(consumed_));
        inflateReset(&stream_);
      } else if (result != Z_OK) {
        refuse_stream(compressed_);
      }
    }
    return to.size() - stream_.avail_out;
  }

  std::string read_start() {
    constexpr std::size_t longest_header = (1U << 20U) + 12;  // A NumPy file may have this much.
    std::string start(longest_header, '\0');
    start.resize(read(std::as_writable_bytes(std::span(start))));
    return start;
  }

 private:
  std::string_view compressed_;
  z_stream stream_{};
  std::size_t consumed_ = 0;
  bool has_ended_ = false;
};

auto make_decompressor() {
  std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> made(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!made) {
    throw std::bad_alloc();
  }
  return made;
}

void gunzip_stated(std::string_view compressed, std::uint64_t stated, const Resize& resize) {
  if (stated / highest_deflate_ratio > compressed.size()) {
    refuse_truncated(fmt::format("its header promises {} bytes, which {} of gzip can't hold",
                                 stated, compressed.size()));
  }
  const auto decompressor = make_decompressor();
  const std::span<std::byte> room = resize(stated);
  std::size_t filled = 0;
  for (std::string_view rest = compressed; is_gzip(rest);) {
    std::size_t read = 0;
    std::size_t written = 0;
    const libdeflate_result result =
        libdeflate_gzip_decompress_ex(decompressor.get(), rest.data(), rest.size(),
                                      room.data() + filled, room.size() - filled, &read, &written);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE) {
      refuse(
          "is longer than its header says: it unpacks to more than {} bytes, which is the limit; "
          "copy it again, or save it again as one array",
          stated);
    }
    if (result != LIBDEFLATE_SUCCESS) {
      refuse_stream(compressed);
    }
    rest.remove_prefix(read);
    filled += written;
  }
  resize(filled);
}

// The ratio limit applies to each piece, so that ordinary data can't hide a decompression bomb.
void gunzip_unstated(std::string_view compressed, const Resize& resize) {
  constexpr std::size_t largest_piece = 32U << 20U;
  constexpr std::size_t highest_ratio = 200;
  InflateStream stream(compressed, InflateStream::Format::gzip);
  std::size_t filled = 0;
  for (bool goes_on = true; goes_on;) {
    const std::size_t piece = std::min(largest_piece, std::max(2 * compressed.size(), filled));
    const std::size_t before = stream.bytes_consumed();
    const std::size_t written = stream.read(resize(filled + piece).subspan(filled));
    const std::size_t consumed = stream.bytes_consumed() - before;
    if (written == largest_piece && written / highest_ratio > consumed) {
      refuse(
          "unpacks to 32 MiB from only {} of its bytes, and the limit is {} times as many; if the "
          "file is right, unpack it with gunzip",
          consumed, highest_ratio);
    }
    filled += written;
    goes_on = written == piece;
  }
  resize(filled);
}

}  // namespace

FileBytes::FileBytes(const std::string& path, const std::string& option, const stoker::Host& host,
                     StatedSize stated_size)
    : mapping_(path, option), bytes_(mapping_.bytes()) {
  if (!is_gzip(bytes_)) {
    return;
  }
  bytes_ = text_of(host.cache("gunzip " + path, [&](stoker::Buffer buffer) {
    const Resize resize = [&](std::size_t bytes) {
      host.progress();
      return buffer.resize(bytes);
    };
    about(path, option, [&] {
      const std::optional<std::uint64_t> stated =
          stated_size != nullptr
              ? stated_size(InflateStream(bytes_, InflateStream::Format::gzip).read_start())
              : std::nullopt;
      if (stated) {
        gunzip_stated(bytes_, *stated, resize);
      } else {
        gunzip_unstated(bytes_, resize);
      }
    });
  }));
  mapping_ = {};
}

std::string_view gunzipped(std::string_view file, std::string& room) {
  if (!is_gzip(file)) {
    return file;
  }
  gunzip_unstated(file, [&](std::size_t bytes) {
    room.resize(bytes);
    return std::as_writable_bytes(std::span(room));
  });
  return room;
}

std::string inflate_start(std::string_view compressed) {
  return InflateStream(compressed, InflateStream::Format::raw).read_start();
}

bool inflate(std::string_view compressed, std::uint32_t checksum, std::span<std::byte> to) {
  return libdeflate_deflate_decompress(make_decompressor().get(), compressed.data(),
                                       compressed.size(), to.data(), to.size(),
                                       nullptr) == LIBDEFLATE_SUCCESS &&
         libdeflate_crc32(0, to.data(), to.size()) == checksum;
}

}  // namespace datasets
