#include "common/index.hpp"

#include <cstring>

#include "common/bytes.hpp"

namespace datasets {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint64_t);

std::size_t section_bytes(std::size_t length) {
  return word_bytes + (length + word_bytes - 1) / word_bytes * word_bytes;
}

std::string key_of(const stoker_value& value) {
  std::string key = fmt::format("{:s}={} {} {}:{}(", value.key, value.integer, value.real,
                                value.text != nullptr ? std::strlen(value.text) : 0,
                                value.text != nullptr ? value.text : "");
  for (const stoker_value* item : std::span(value.items, value.item_count)) {
    key += key_of(*item);
  }
  return key + ")";
}

}  // namespace

std::vector<std::string> Texts::all() const {
  std::vector<std::string> texts;
  texts.reserve(size());
  for (std::size_t number = 0; number < size(); ++number) {
    texts.emplace_back((*this)[number]);
  }
  return texts;
}

void IndexWriter::append(std::span<const std::byte> bytes) {
  // Shared memory is allocated as soon as it is requested, so the buffer grows in small steps.
  constexpr std::size_t least_growth = 1U << 16U;
  if (const std::size_t end = start_ + section_bytes(length_ + bytes.size()); end > room_.size()) {
    room_ = buffer_.resize(std::max(end, room_.size() + room_.size() / 4 + least_growth));
  }
  std::ranges::copy(bytes, room_.data() + start_ + word_bytes + length_);
  length_ += bytes.size();
}

void IndexWriter::end_section() {
  append({});
  std::memcpy(room_.data() + start_, &length_, word_bytes);
  start_ += section_bytes(std::exchange(length_, 0));
}

void IndexWriter::adopt(std::string_view sections) {
  room_ = buffer_.resize(sections.size());
  std::memcpy(room_.data(), sections.data(), sections.size());
  start_ = sections.size();
}

void IndexWriter::add(const TextList& texts) {
  append(std::as_bytes(std::span(texts.letters_)));
  end_section();
  add(texts.ends_);
}

void IndexWriter::add(const std::vector<std::string>& texts) {
  TextList list;
  for (const std::string& text : texts) {
    list.add(text);
  }
  add(list);
}

Index::Index(const stoker::Context& context, const std::string& label,
             const std::function<void(IndexWriter&)>& build)
    : Index(text_of(context.host.cache(label + " " + key_of(*context.options.raw()),
                                       [&](stoker::Buffer buffer) {
                                         IndexWriter writer(buffer);
                                         build(writer);
                                         writer.finish();
                                       }))) {}

std::string_view Index::next_section() {
  std::uint64_t length = 0;
  rest_.copy(reinterpret_cast<char*>(&length), word_bytes);
  return std::exchange(rest_, rest_.substr(section_bytes(length))).substr(word_bytes, length);
}

Texts Index::next_texts() {
  const std::string_view letters = next_section();
  return {letters, next<std::uint64_t>()};
}

}  // namespace datasets
