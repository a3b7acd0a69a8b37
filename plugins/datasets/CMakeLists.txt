include_directories(.)
link_libraries(stoker_abi fmt::fmt)
# Each plugin keeps only what it uses of the parts.
add_compile_options(-ffunction-sections)
add_link_options(-Wl,--gc-sections)

# All that needs no optional library, since most of a small library's time goes into its headers.
add_library(dataset_parts STATIC
  arrays/array.cpp arrays/idx_format.cpp arrays/npy_format.cpp arrays/safetensors.cpp arrays/zip.cpp
  audio/manifest.cpp audio/records.cpp
  common/bytes.cpp common/class_names.cpp common/classes.cpp common/file_bytes.cpp common/files.cpp
  common/fingerprint.cpp common/index.cpp common/json.cpp common/streaming.cpp common/words.cpp
  csv/column_kinds.cpp csv/samples.cpp csv/schema.cpp
  images/exif.cpp
  tables/encoding.cpp tables/labels.cpp tables/numbers.cpp tables/rows.cpp tables/table.cpp
  tar/archive.cpp tar/braces.cpp tar/samples.cpp tar/shard_names.cpp)
target_include_directories(dataset_parts INTERFACE .)
target_link_libraries(dataset_parts PRIVATE PkgConfig::deflate PkgConfig::icu PkgConfig::xxhash PkgConfig::zlib nlohmann_json::nlohmann_json)

add_library(media_parts STATIC images/canvas.cpp images/image.cpp sounds/sound.cpp)
target_compile_options(media_parts PRIVATE -O3)
target_link_libraries(media_parts PUBLIC dataset_parts)
stoker_add_optional_parts(image PACKAGES libjpeg libpng SOURCES images/jpeg.cpp images/png.cpp STAND_IN images/no_codecs.cpp)
stoker_add_optional_parts(sound PACKAGES sndfile soxr SOURCES sounds/sndfile.cpp STAND_IN sounds/no_codec.cpp)
set(media media_parts image_parts sound_parts)

stoker_add_own_plugin(audio SOURCES audio/audio.cpp LIBRARIES ${media})
stoker_add_own_plugin(csv SOURCES csv/csv.cpp LIBRARIES dataset_parts)
stoker_add_own_plugin(idx SOURCES idx/idx.cpp LIBRARIES dataset_parts PkgConfig::xxhash)
stoker_add_own_plugin(image_folder SOURCES image_folder/image_folder.cpp image_folder/listing.cpp LIBRARIES ${media})
stoker_add_own_plugin(npy SOURCES npy/column.cpp npy/npy.cpp npy/source.cpp npy/windows.cpp LIBRARIES dataset_parts)
stoker_add_own_plugin(synthetic SOURCES synthetic/synthetic.cpp)
stoker_add_own_plugin(tar SOURCES tar/catalogue.cpp tar/kept_index.cpp tar/members.cpp tar/scan.cpp tar/tar.cpp LIBRARIES ${media})
