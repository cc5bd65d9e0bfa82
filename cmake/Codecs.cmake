# Defines `codec_libraries`: zstd, lz4, zlib-ng and Blosc from the pinned blosc2 wheel.

# A bare find_package(Blosc2) would link whichever copy the user has installed, despite the pin.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.metadata as m; d = m.distribution('blosc2'); assert d.version == '4.17.0', d.version; print(d.locate_file('blosc2'))"
  OUTPUT_VARIABLE blosc2_root
  OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)
find_package(Blosc2 CONFIG REQUIRED PATHS "${blosc2_root}" NO_DEFAULT_PATH)

add_library(codec_libraries INTERFACE)
target_link_libraries(codec_libraries INTERFACE Blosc2::blosc2_static ${CMAKE_DL_LIBS})
