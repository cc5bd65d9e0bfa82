cmake_minimum_required(VERSION 3.26)
project(fastread LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

option(FASTREAD_FUZZ "Build the fuzzers in place of the tests" OFF)

find_package(Threads REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)
include(cmake/Codecs.cmake)

# A static library of the sources in the given folders of csrc/.
function(add_part name)
  list(TRANSFORM ARGN REPLACE "(.+)" "csrc/\\1/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC csrc)
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wshadow)
endfunction()

add_part(codec codec)
target_link_libraries(codec PUBLIC codec_libraries)
add_part(image decode/image)
add_part(record decode/record)
add_part(core plan store cache decode engine)
target_link_libraries(core PUBLIC codec Threads::Threads)

if(SKBUILD)
  include(cmake/Extensions.cmake)
elseif(FASTREAD_FUZZ)
  add_subdirectory(csrc/fuzz)
else()
  enable_testing()
  add_subdirectory(csrc/tests)
endif()
