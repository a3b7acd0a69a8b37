// An index holds what a dataset has found out about its files. It is one entry in the host's cache,
// so it is built once and shared. Its sections are read in the order written.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stoker/cpp/host.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace datasets {

// Stores many strings in two allocations.
class TextList {
 public:
  void add(std::string_view text) {
    letters_ += text;
    ends_.push_back(letters_.size());
  }
  std::size_t size() const { return ends_.size(); }

 private:
  friend class IndexWriter;

  std::string letters_;
  std::vector<std::uint64_t> ends_;
};

class Texts {
 public:
  Texts() = default;
  Texts(std::string_view letters, std::span<const std::uint64_t> ends)
      : letters_(letters), ends_(ends) {}

  std::size_t size() const { return ends_.size(); }
  std::string_view operator[](std::size_t number) const {
    const std::size_t start = number > 0 ? ends_[number - 1] : 0;
    return letters_.substr(start, ends_[number] - start);
  }
  std::vector<std::string> all() const;

 private:
  std::string_view letters_;
  std::span<const std::uint64_t> ends_;
};

class IndexWriter {
 public:
  explicit IndexWriter(stoker::Buffer buffer) : buffer_(buffer) {}

  // Appends to the open section.
  void append(std::span<const std::byte> bytes);
  void end_section();

  template <class T>
  void add(const std::vector<T>& items) {
    append(std::as_bytes(std::span(items)));
    end_section();
  }
  void add(const TextList& texts);
  void add(const std::vector<std::string>& texts);
  void add_number(std::int64_t number) { add(std::vector{number}); }

  // sections() returns the ended sections. adopt() replaces them with an earlier writer's.
  std::string_view sections() const {
    return {reinterpret_cast<const char*>(room_.data()), start_};
  }
  void adopt(std::string_view sections);

  void finish() { buffer_.resize(start_); }

 private:
  stoker::Buffer buffer_;
  std::span<std::byte> room_;
  std::size_t start_ = 0;  // offset of the open section, which begins with its length
  std::size_t length_ = 0;
};

class Index {
 public:
  // `build` is called unless the cache has an entry for these options already.
  Index(const stoker::Context& context, const std::string& label,
        const std::function<void(IndexWriter&)>& build);
  explicit Index(std::string_view bytes) : bytes_(bytes), rest_(bytes) {}

  std::string_view bytes() const { return bytes_; }

  template <class T>
  std::span<const T> next() {
    const std::string_view section = next_section();
    return {reinterpret_cast<const T*>(section.data()), section.size() / sizeof(T)};
  }
  Texts next_texts();
  std::int64_t next_number() { return next<std::int64_t>().front(); }

 private:
  std::string_view next_section();

  std::string_view bytes_;
  std::string_view rest_;
};

}  // namespace datasets
