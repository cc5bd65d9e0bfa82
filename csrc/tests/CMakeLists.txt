find_package(doctest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE record core image doctest::doctest)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_test(NAME unit_tests COMMAND unit_tests --test-suite-exclude=http)
add_test(NAME http_tests COMMAND unit_tests --test-suite=http)
set_tests_properties(http_tests PROPERTIES SKIP_REGULAR_EXPRESSION "skipped for want of libcurl")
