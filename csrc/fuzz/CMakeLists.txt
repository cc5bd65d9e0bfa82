# One libFuzzer program for each fuzz_*.cpp. Needs clang; `run` in this folder drives it.

set(CMAKE_UNITY_BUILD OFF)  # each program is one file
set(sanitizers address,undefined)
foreach(part codec core image page record)
  target_compile_options(${part} PUBLIC -fsanitize=fuzzer-no-link,${sanitizers} -fno-sanitize-recover=all)
  target_compile_options(${part} PUBLIC -fno-sanitize=function)  # Clang 14 fails on coroutines
  target_compile_definitions(${part} PUBLIC FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS fuzz_*.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE core record codec image)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer,${sanitizers})
endforeach()
