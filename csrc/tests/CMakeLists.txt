find_package(doctest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE record core image doctest::doctest)
add_test(NAME unit_tests COMMAND unit_tests)
