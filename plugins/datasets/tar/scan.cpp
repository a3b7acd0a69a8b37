#include "tar/scan.hpp"

#include <map>

#include "common/bytes.hpp"
#include "common/classes.hpp"
#include "common/words.hpp"
#include "tar/samples.hpp"

namespace datasets {
namespace {

Content content_for(std::string_view ending) {
  const std::string_view last = ending.substr(ending.rfind('.') + 1);
  if (is_among(last, {"jpg", "jpeg", "png"})) {
    return Content::image;
  }
  if (is_among(last, {"cls", "cls2", "class", "index", "inx", "id"})) {
    return Content::label;
  }
  if (is_among(last, {"wav", "flac"})) {
    return Content::sound;
  }
  return last == "npy" ? Content::array : Content::bytes;
}

bool is_data(const SampleFile& file) { return content_for(file.ending) != Content::bytes; }

// Maps each field's name to its file endings, such as "jpg;png".
using Endings = std::map<std::string, std::string>;

// A sample's only image, or else its sound or array, becomes x, and its class becomes y. Other
// files become fields that are named after their endings.
Endings endings_like(const std::vector<SampleFile>& files) {
  std::map<Content, std::vector<std::string>> by_content;
  for (const SampleFile& file : files) {
    by_content[content_for(file.ending)].push_back(file.ending);
  }
  Endings endings;
  for (auto& [content, found] : by_content) {
    const std::string usual = content == Content::label ? "y" : "x";
    if (std::ranges::count(found, "cls") > 0) {
      endings[usual] = "cls";
      std::erase(found, "cls");
    }
    if (content == Content::bytes || endings.contains(usual)) {
      for (const std::string& ending : found) {
        endings[ending] = ending;
      }
    } else if (found.size() > 1) {
      throw stoker::BadInput(
          fmt::format(
              R"(has samples with {}, any of which may be {}; name them, as in fields = {{ {} = "{}" }})",
              listed(found), usual, usual, found.front()),
          "fields");
    } else if (content <= Content::sound && found.front().find('.') == std::string::npos) {
      endings[usual] = content == Content::image ? "jpg;jpeg;png" : "wav;flac";
    } else {
      endings[usual] = found.front();
    }
  }
  return endings;
}

class Scanner {
 public:
  Scanner(const stoker::Context& context, IndexWriter& writer)
      : host_(context.host), writer_(&writer), has_stated_classes_(context.options.has("classes")) {
    if (context.options.has("fields")) {
      const auto stated = context.options.get<stoker::Options>("fields");
      for (const std::string& name : stated.keys()) {
        const std::string written = lower_case(stated.get<std::string>(name.c_str()));
        endings_[name] = written.substr(written.starts_with('.') ? 1 : 0);
      }
    }
  }

  void scan(std::string_view shard) {
    walk_samples(shard, [&](std::string_view key, const std::vector<SampleFile>& files) {
      host_.progress();
      // Don't infer the fields from a README.
      if (endings_.empty() && (files.size() > 1 || is_data(files.front()) ||
                               !is_among(files.front().ending, {"md", "rst", "csv"}))) {
        endings_ = endings_like(files);
      }
      if (!endings_.empty()) {
        add_sample(key, files, shard);
      }
    });
    ends_.push_back(keys_.size());
  }

  void finish(const std::string& source) {
    std::vector<std::string> names;
    std::vector<std::string> endings;
    std::vector<Content> contents;
    for (const auto& [name, ending] : endings_) {
      // A field that most samples lack is a wrong config, and not a case for data.on_error.
      if (2 * counts_[name].found <= keys_.size()) {
        throw stoker::BadInput(
            fmt::format("only {} of the {} samples in {} have a file that ends in {}, for the "
                        "field {}; the first has {}. Set `fields`, or pack each "
                        "sample's files next to each other, as tar --sort=name does",
                        counts_[name].found, keys_.size(), source, in_quotes(ending), name,
                        listed(first_endings_)),
            "fields");
      }
      names.push_back(name);
      endings.push_back(ending);
      contents.push_back(content_for(pieces_of(ending, ';').front()));
    }
    std::vector<std::int64_t> classes(names.size());
    std::ranges::transform(names, classes.begin(), [&](const std::string& name) {
      const std::vector<std::int64_t>& labels = counts_[name].labels;
      const bool is_counted = name == "y" && !has_stated_classes_;
      return is_counted ? count_classes_if_any(
                              {labels.size(), [&](std::uint64_t index) { return labels[index]; },
                               source, "shards"},
                              std::nullopt)
                        : 0;
    });
    writer_->end_section();
    writer_->add(ends_);
    writer_->add(keys_);
    writer_->add(names);
    writer_->add(endings);
    writer_->add(contents);
    writer_->add(classes);
  }

 private:
  struct FieldCount {
    std::uint64_t found = 0;
    std::vector<std::int64_t> labels;
  };

  static const SampleFile* find_file(const std::vector<SampleFile>& files,
                                     std::string_view endings) {
    for (const std::string_view ending : pieces_of(endings, ';')) {
      if (const auto found = std::ranges::find(files, trimmed(ending), &SampleFile::ending);
          found != files.end()) {
        return &*found;
      }
    }
    return nullptr;
  }

  void add_sample(std::string_view key, const std::vector<SampleFile>& files,
                  std::string_view shard) {
    for (std::size_t at = first_endings_.size(); keys_.size() == 0 && at < files.size(); ++at) {
      first_endings_.push_back(files[at].ending);
    }
    std::vector<Catalogue::Place> places;
    // A group of other files, such as a README, is not a sample.
    bool has_any = std::ranges::any_of(files, is_data);
    for (const auto& [name, endings] : endings_) {
      const SampleFile* file = find_file(files, endings);
      places.push_back({});
      if (file == nullptr) {
        continue;
      }
      has_any = true;
      places.back() = {static_cast<std::uint64_t>(file->content.data() - shard.data()),
                       file->content.size()};
      FieldCount& count = counts_[name];
      ++count.found;
      if (content_for(file->ending) == Content::label) {
        // A missing or malformed label is reported when its sample is read.
        const std::int64_t before = count.labels.empty() ? 0 : count.labels.back();
        count.labels.resize(keys_.size(), before);
        count.labels.push_back(number_in<std::int64_t>(trimmed(file->content)).value_or(before));
      }
    }
    if (has_any) {
      writer_->append(std::as_bytes(std::span(places)));
      keys_.add(key);
    }
  }

  stoker::Host host_;
  IndexWriter* writer_;
  bool has_stated_classes_;
  Endings endings_;
  std::map<std::string, FieldCount> counts_;
  std::vector<std::string> first_endings_;
  TextList keys_;
  std::vector<std::uint64_t> ends_;
};

}  // namespace

void scan_shards(const Texts& shards, const std::vector<std::string_view>& unpacked,
                 const stoker::Context& context, IndexWriter& writer) {
  Scanner scanner(context, writer);
  for (std::size_t number = 0; number < shards.size(); ++number) {
    const std::string path(shards[number]);
    const MappedFile file = unpacked[number].empty() ? MappedFile(path, "shards") : MappedFile();
    about(path, "shards",
          [&] { scanner.scan(unpacked[number].empty() ? file.bytes() : unpacked[number]); });
  }
  scanner.finish(fmt::format("{}{}", shards[0], shards.size() > 1 ? " and the other shards" : ""));
}

}  // namespace datasets
