# Defines `jpeg_library`: libjpeg-turbo where the system has its headers, and otherwise nothing.

add_library(jpeg_library INTERFACE)

find_package(JPEG)
if(JPEG_FOUND)
  include(CheckSymbolExists)
  set(CMAKE_REQUIRED_LIBRARIES JPEG::JPEG)
  # Other libjpegs can't decode a part of a picture.
  check_symbol_exists(jpeg_skip_scanlines "stdio.h;jpeglib.h" JPEG_IS_TURBO)
  unset(CMAKE_REQUIRED_LIBRARIES)
endif()

if(JPEG_FOUND AND JPEG_IS_TURBO)
  target_compile_definitions(jpeg_library INTERFACE HAVE_LIBJPEG)
  target_link_libraries(jpeg_library INTERFACE JPEG::JPEG)
else()
  message(STATUS "No libjpeg-turbo headers: Pillow will decode JPEGs")
endif()
