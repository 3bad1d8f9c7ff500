find_package(GTest REQUIRED)
include(GoogleTest)

# The core is linked in, not loaded, so that its parts can be tested too. ctest gives each test a
# process of its own.
file(GLOB test_sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(core_tests ${test_sources} compiled_frames.cpp)
target_link_libraries(core_tests PRIVATE hybridlog_objects GTest::gtest_main)
target_include_directories(core_tests PRIVATE ../simulated_gpu)
# GoogleTest's macros are slow to optimise, and the core keeps the build's own level.
target_compile_options(core_tests PRIVATE -O0)
# The unwinder is tested on frames such as users' libraries have.
set_source_files_properties(compiled_frames.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_OPTIONS "-O2;-fomit-frame-pointer;-fno-sanitize=all")
# CI builds all this three times. Line tables are enough for a sanitizer's report.
target_compile_options(core_tests PRIVATE $<$<CONFIG:Debug>:-g1>)
target_compile_options(hybridlog_objects PRIVATE $<$<CONFIG:Debug>:-g1>)
target_precompile_headers(core_tests PRIVATE <gtest/gtest.h>)
target_precompile_headers(hybridlog_objects PRIVATE <algorithm> <array> <atomic> <charconv>
                          <functional> <map> <memory> <mutex> <optional> <string> <vector>)
gtest_discover_tests(core_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
