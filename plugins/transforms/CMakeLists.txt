include_directories(.)
# Their loops over elements are vectorised only at -O3. Neither of the others changes a result.
add_compile_options(-O3 -fno-math-errno -fno-trapping-math)

add_library(resampling_parts STATIC common/byte_scaler.cpp common/resampler.cpp common/taps.cpp)
target_link_libraries(resampling_parts PUBLIC stoker_abi)
foreach(name resize random_resized_crop)
  stoker_add_own_plugin(${name} SOURCES ${name}.cpp LIBRARIES resampling_parts)
endforeach()
foreach(name cast crop flip normalise transpose)
  stoker_add_own_plugin(${name} SOURCES ${name}.cpp)
endforeach()

stoker_add_optional_parts(spectrum PACKAGES kissfft-float SOURCES log_mel/kiss_spectrum.cpp STAND_IN log_mel/no_spectrum.cpp)
stoker_add_own_plugin(log_mel SOURCES log_mel/log_mel.cpp LIBRARIES spectrum_parts)
