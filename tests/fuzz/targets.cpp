#include "fuzz/targets.hpp"

#include "arrays/idx_format.hpp"
#include "arrays/npy_format.hpp"
#include "arrays/safetensors.hpp"
#include "arrays/zip.hpp"
#include "audio/manifest.hpp"
#include "common/bytes.hpp"
#include "common/file_bytes.hpp"
#include "csv/samples.hpp"
#include "images/image.hpp"
#include "tables/encoding.hpp"
#include "tar/braces.hpp"
#include "tar/samples.hpp"

namespace fuzz {
namespace {

// Larger results only make the search slow.
constexpr std::size_t most_bytes = 1U << 20U;

void require(bool holds, const char* what) {
  if (!holds) {
    throw std::logic_error(what);
  }
}

void require_within(std::string_view part, std::string_view whole) {
  require(part.empty() || (part.data() >= whole.data() && part.end() <= whole.end()),
          "a view lies outside its file");
}

void read_array(const datasets::Array& array, std::string_view file) {
  require_within(array.elements(), file);
  require(array.rows() * array.row_bytes() == array.elements().size(),
          "the rows don't make up the array");
  std::vector<std::byte> row(array.row_bytes());
  for (std::uint64_t number = 0; !row.empty() && number < array.rows(); ++number) {
    if (array.type().letter_bytes > 0) {
      array.text_at(number);
    } else {
      array.copy_row(number, row.data());
    }
    if (array.type().is_integer()) {
      array.integer_at(number);
    }
  }
}

void idx(std::string_view file) { read_array(datasets::parse_idx(file), file); }

void npy(std::string_view file) { read_array(datasets::parse_npy(file), file); }

void zip(std::string_view file) {
  for (const datasets::ZipMember& member : datasets::parse_zip(file)) {
    require_within(member.stored, file);
    std::vector<std::byte> inflated(std::min<std::size_t>(member.bytes, most_bytes));
    if (member.is_deflated) {
      datasets::inflate(member.stored, member.checksum, inflated);
    }
  }
}

void safetensors(std::string_view file) {
  for (const datasets::TensorEntry& entry : datasets::parse_safetensors(file)) {
    read_array(entry.array(), file);
  }
}

void check_labels(const datasets::LabelSet& labels, std::size_t samples) {
  require((labels.classes > 0 ? labels.numbers.size() : labels.values.size()) == samples,
          "a sample has no label");
  for (const std::int64_t number : labels.numbers) {
    require(number >= 0 && number < labels.classes, "a label is out of range");
  }
}

// The file's length chooses among the rules.
void csv(std::string_view file) {
  datasets::CsvRules rules{.label = file.size() % 7 == 0 ? "1" : "label"};
  rules.has_header = rules.label == "label";
  rules.missing = std::array{"fail", "drop", "fill"}[file.size() % 3];
  rules.labels.kind = std::array{"auto", "auto", "names", "classes", "values"}[file.size() % 5];
  std::string room;
  std::size_t rows = 0;
  std::size_t values = 0;
  const std::string_view text = datasets::as_utf8(file, "auto", room);
  rules.use(
      datasets::Schema::from_json(datasets::infer_schema(text, rules, [] {}).schema.to_json()));
  std::vector<float> x(rules.schema.element_names().size());
  const datasets::CsvContents contents =
      datasets::read_samples(text, rules, [&](std::span<const float> row) {
        rules.schema.encode(row, x);
        require(std::ranges::all_of(row, [](float value) { return std::isfinite(value); }),
                "a feature is not finite");
        values += row.size();
        ++rows;
      });
  require(rows > 0 && values == rows * contents.features.size(), "the rows differ in width");
  check_labels(contents.labels.value(), rows);
}

void manifest(std::string_view file) {
  std::string room;
  const datasets::Manifest clips = datasets::read_manifest(
      datasets::as_utf8(file, "auto", room), {.text = file.size() % 4 == 0 ? "words" : ""}, [] {});
  require(clips.paths.size() == clips.timings.size() && !clips.timings.empty(),
          "a clip has no path");
  if (clips.labels) {
    check_labels(*clips.labels, clips.timings.size());
  }
}

void tar(std::string_view file) {
  datasets::walk_samples(file,
                         [&](std::string_view key, const std::vector<datasets::SampleFile>& files) {
                           require(!key.empty() && !files.empty(), "a sample is empty");
                           for (const datasets::SampleFile& member : files) {
                             require_within(member.content, file);
                           }
                         });
}

void paths(std::string_view text) {
  constexpr std::size_t longest = 40;
  const std::string pattern(text.substr(0, longest));
  require(!datasets::expand_braces(pattern).empty(), "a pattern names nothing");
  datasets::replace_placeholders(pattern, {{"a", "$a{b}"}, {"b", ""}});
}

// A part, which the file's length chooses, must be as in the whole.
void image(std::string_view file) {
  const datasets::PixelFormat format{std::array<std::size_t, 3>{3, 1, 4}[file.size() % 3],
                                     file.size() % 5 == 0};
  const std::size_t sample_bytes = format.is_wide ? 2 : 1;
  stoker::Shape shape;
  stoker::Box box;
  const auto decode = [&](bool is_part) {
    std::vector<std::byte> planes;
    datasets::Canvas canvas(format, [&](const stoker::Shape& found) {
      shape = found;
      box = {{0, 0, 0}, shape};
      for (std::size_t axis = 1; is_part && axis < 3; ++axis) {
        box.first[axis] = std::ssize(file) % shape[axis];
        box.count[axis] = 1 + std::ssize(file) / 7 % (shape[axis] - box.first[axis]);
      }
      planes.resize(stoker::element_count(shape) <= most_bytes
                        ? stoker::element_count(shape) * sample_bytes
                        : 0);
      return datasets::Canvas::Room{planes.data(), box};
    });
    datasets::decode_image(file, canvas);
    return planes;
  };
  datasets::orientation_in(file);
  const std::vector<std::byte> whole = decode(false);
  const std::vector<std::byte> part = decode(true);
  for (std::int64_t row = box.first[1]; !whole.empty() && row < box.first[1] + box.count[1];
       ++row) {
    const std::size_t start =
        static_cast<std::size_t>(row * shape[2] + box.first[2]) * sample_bytes;
    require(std::equal(&part[start],
                       &part[start] + static_cast<std::size_t>(box.count[2]) * sample_bytes,
                       &whole[start]),
            "a part of an image differs from the whole");
  }
}

}  // namespace

const std::map<std::string, Target>& targets() {
  static const std::map<std::string, Target> all{
      {"idx", idx},    {"npy", npy},           {"zip", zip}, {"safetensors", safetensors},
      {"csv", csv},    {"manifest", manifest}, {"tar", tar}, {"paths", paths},
      {"image", image}};
  return all;
}

bool accepts(Target target, std::string_view input) {
  try {
    target(input);
    return true;
  } catch (const stoker::BadInput&) {
    return false;
  }
}

}  // namespace fuzz
