cmake_minimum_required(VERSION 3.20)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+(\\.[0-9]+)*" version "${version_line}")
project(hybridlog VERSION ${version} LANGUAGES CXX)

option(HYBRIDLOG_TESTS "Build the C++ tests" OFF)
set(HYBRIDLOG_SANITIZE "" CACHE STRING "Sanitizers, such as thread or address,undefined")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -Wshadow)
if(HYBRIDLOG_SANITIZE)
  add_compile_options(-fsanitize=${HYBRIDLOG_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HYBRIDLOG_SANITIZE})
endif()

# Asked of the standard library and not of the compiler's version, since Clang uses GCC's library.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles([[
  #include <charconv>
  int main() {
    char text[32];
    return std::to_chars(text, text + 32, 0.5, std::chars_format::fixed).ptr == text;
  }]] HYBRIDLOG_CAN_FORMAT_FLOATS)
if(NOT HYBRIDLOG_CAN_FORMAT_FLOATS)
  unset(HYBRIDLOG_CAN_FORMAT_FLOATS CACHE)  # so that the next try asks again
  message(FATAL_ERROR
          "hybridlog needs GCC 11 or later, or Clang with the libstdc++ of one. "
          "${CMAKE_CXX_COMPILER} (${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}) has no "
          "std::to_chars for floats. Name a newer compiler, as in CXX=g++-11.")
endif()

find_package(Threads REQUIRED)

# For the code of ours that sees the core's own headers.
add_library(hybridlog_internal INTERFACE)
target_include_directories(hybridlog_internal INTERFACE csrc csrc/include)
target_compile_definitions(hybridlog_internal INTERFACE HYBRIDLOG_RELEASE="${PROJECT_VERSION}")
target_link_libraries(hybridlog_internal INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB core_sources CONFIGURE_DEPENDS csrc/core/*/*.cpp)
add_library(hybridlog_objects OBJECT ${core_sources})
target_link_libraries(hybridlog_objects PUBLIC hybridlog_internal)

# A wheel holds no symlinks, so the file is named as its SONAME. It is never unloaded, since its
# threads and signal handlers outlive any extension, and it binds at once, since lazy binding needs
# more stack than a signal handler may have.
add_library(hybridlog SHARED)
target_link_libraries(hybridlog PRIVATE hybridlog_objects)
target_include_directories(hybridlog INTERFACE csrc/include)
target_link_options(hybridlog PRIVATE "LINKER:-z,nodelete,-z,now"
                    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/csrc/core/api/exports.map")
set_target_properties(hybridlog PROPERTIES SUFFIX ".so.1")
add_library(hybridlog::hybridlog ALIAS hybridlog)

if(SKBUILD)
  # The consumer's loop runs through a dozen small files.
  include(CheckIPOSupported)
  check_ipo_supported(RESULT can_optimise_across_files)
  set_target_properties(hybridlog hybridlog_objects PROPERTIES
                        INTERPROCEDURAL_OPTIMIZATION_RELEASE ${can_optimise_across_files})

  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
  pybind11_add_module(_native NO_EXTRAS ${binding_sources})
  target_link_libraries(_native PRIVATE hybridlog hybridlog_internal)
  # As one file, since most of the time goes into reading pybind11.
  set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib" UNITY_BUILD ON
                                           UNITY_BUILD_BATCH_SIZE 0)
  # They include CPython's private headers, which no other file may see.
  set_source_files_properties(csrc/bindings/position.cpp csrc/bindings/python_stacks.cpp PROPERTIES
                              SKIP_UNITY_BUILD_INCLUSION ON)

  install(TARGETS _native LIBRARY DESTINATION hybridlog)
  install(TARGETS hybridlog LIBRARY DESTINATION hybridlog/lib)
  install(DIRECTORY csrc/include/ DESTINATION hybridlog/include)
  include(cmake/package.cmake)
endif()

if(HYBRIDLOG_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
