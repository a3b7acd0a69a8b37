#include "tar/catalogue.hpp"

#include "common/bytes.hpp"
#include "common/survey.hpp"
#include "common/words.hpp"
#include "tar/kept_index.hpp"
#include "tar/scan.hpp"
#include "tar/shard_names.hpp"

namespace datasets {
namespace {

// Writes the shards' paths, whether each is gzipped, and a signature of the index's inputs.
void list_shards(const stoker::Context& context, IndexWriter& writer) {
  TextList paths;
  std::vector<std::int64_t> are_gzipped;
  Fingerprint signature;
  for (const std::string& pattern : context.options.get<std::vector<std::string>>("shards")) {
    for (const std::string& path : about(pattern, "shards", [&] { return find_shards(pattern); })) {
      const OpenFile file(path, "shards");
      std::string room;
      paths.add(path);
      are_gzipped.push_back(
          is_gzip(file.read(0, std::min<std::uint64_t>(file.size(), 2), room)) ? 1 : 0);
      signature.add(
          fmt::format("{} {} {}", path.substr(path.rfind('/')), file.size(), file.modified_ns()));
      context.host.progress();
    }
  }
  if (paths.size() == 0) {
    throw stoker::BadInput("it is empty; name at least one shard", "shards");
  }
  if (context.options.has("fields")) {
    const auto fields = context.options.get<stoker::Options>("fields");
    for (const std::string& name : fields.keys()) {
      signature.add(name + "=" + fields.get<std::string>(name.c_str()));
    }
  }
  signature.add_number(context.options.has("classes") ? 1 : 0);
  writer.add(paths);
  writer.add(are_gzipped);
  writer.add(std::vector{signature.text()});
}

}  // namespace

Catalogue::Catalogue(const stoker::Context& context) {
  Index listing(context, "tar's shards",
                [&](IndexWriter& writer) { list_shards(context, writer); });
  shards_ = listing.next_texts();
  for (const std::int64_t is_gzipped : listing.next<std::int64_t>()) {
    unpacked_.push_back(
        is_gzipped != 0
            ? FileBytes(std::string(shards_[unpacked_.size()]), "shards", context.host).bytes()
            : "");
  }
  const std::string signature(listing.next_texts()[0]);

  Index index(context, "tar", [&](IndexWriter& writer) {
    const auto scan = [&] { scan_shards(shards_, unpacked_, context, writer); };
    if (context.options.has("index")) {
      load_or_build_index(context.options.get<std::string>("index"), signature, context.host,
                          writer, scan);
    } else {
      scan();
    }
  });
  layout_ = index.bytes();
  places_ = index.next<Place>();
  ends_ = index.next<std::uint64_t>();
  keys_ = index.next_texts();
  names_ = index.next_texts();
  endings_ = index.next_texts();
  contents_ = index.next<Content>();
  classes_ = index.next<std::int64_t>();
  if (samples() == 0) {
    throw stoker::BadInput(
        fmt::format(
            "there is no sample in {}; a sample's files are named like 0001.jpg and 0001.cls",
            source()),
        "shards");
  }
}

std::string Catalogue::source() const {
  return shards_.size() == 1 ? std::string(shards_[0])
                             : fmt::format("{} and {} more", shards_[0], shards_.size() - 1);
}

std::size_t Catalogue::shard_of(std::uint64_t sample) const {
  return static_cast<std::size_t>(std::ranges::upper_bound(ends_, sample) - ends_.begin());
}

std::string Catalogue::sample_name(std::uint64_t sample) const {
  return fmt::format("{}:{}", shards_[shard_of(sample)], keys_[sample]);
}

std::string_view Catalogue::read(std::uint64_t sample, std::size_t field) {
  constexpr std::uint64_t most_bytes = std::uint64_t{1} << 32U;
  const auto [first, bytes] = places_[sample * fields() + field];
  if (first == 0) {
    refuse("it has no file that ends in {}, for the field {}; add one, or remove the sample",
           in_quotes(endings_[field]), names_[field]);
  }
  if (bytes > most_bytes) {
    refuse("its field {} has {} bytes, and the limit is 4 GiB; divide it", names_[field], bytes);
  }
  const std::size_t shard = shard_of(sample);
  return unpacked_[shard].empty() ? OpenFile(std::string(shards_[shard])).read(first, bytes, room_)
                                  : unpacked_[shard].substr(first, bytes);
}

std::string Catalogue::fingerprint() {
  Fingerprint fingerprint;
  fingerprint.add(layout_);
  for (const std::uint64_t sample : surveyed_among(samples())) {
    for (std::size_t field = 0; field < fields(); ++field) {
      try {
        fingerprint.add(read(sample, field));
      } catch (const stoker::BadInput&) {
        continue;  // the error is reported when the sample is read
      }
    }
  }
  for (std::size_t shard = 0; shard < shards_.size(); ++shard) {
    fingerprint.add_file(shards_[shard]);
  }
  return fingerprint.text();
}

}  // namespace datasets
