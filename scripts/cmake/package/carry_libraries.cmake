# Run by `cmake --install --component libraries`: copies what the programs and modules need into
# `destination`, with the licences that the system's package manager knows of.

# Every system has the C and C++ runtimes, which plugins must share with the program. NVIDIA's
# libraries have to fit the machine's driver.
set(left_out ld-linux "lib(c|m|mvec|dl|rt|util|resolv|pthread|gcc_s|stdc\\+\\+)\\.so" libstoker_
  libcuda libcublas libnccl)
list(TRANSFORM left_out PREPEND "^")
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} MODULES ${modules}
  PRE_EXCLUDE_REGEXES ${left_out} RESOLVED_DEPENDENCIES_VAR carried)

cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
foreach(library IN LISTS carried)
  # Under the name that it is asked for by, since a wheel can hold no links.
  cmake_path(GET library FILENAME name)
  file(REAL_PATH "${library}" file)
  file(INSTALL "${file}" DESTINATION "${destination}" RENAME "${name}")
  # dpkg may know a file of /usr/lib under /lib.
  string(REGEX REPLACE "^(/usr)?/" "*/" pattern "${file}")
  list(APPEND patterns "${pattern}")
endforeach()

execute_process(COMMAND dpkg-query --search ${patterns} OUTPUT_VARIABLE owners ERROR_QUIET)
string(REGEX MATCHALL "\n[^:\n]+" packages "\n${owners}")
list(TRANSFORM packages STRIP)
foreach(package IN LISTS packages)
  if(EXISTS "/usr/share/doc/${package}/copyright")
    file(REAL_PATH "/usr/share/doc/${package}/copyright" file)
    file(INSTALL "${file}" DESTINATION "${destination}/licences" RENAME "${package}.txt")
  endif()
endforeach()
