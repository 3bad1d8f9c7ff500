# A project of its own, since libFuzzer needs Clang. `./dev fuzz` builds and runs it.
cmake_minimum_required(VERSION 3.20)
project(hybridlog_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(csrc ${PROJECT_SOURCE_DIR}/../../csrc)
include_directories(${csrc} ${csrc}/include)
add_compile_options(-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

set(parts base/buffer base/calendar base/text format/format format/nested format/numbers
          format/single format/spec layout/json)
list(TRANSFORM parts REPLACE ".+" "${csrc}/core/\\0.cpp")
add_library(formatting OBJECT ${parts})

foreach(target IN ITEMS format_fuzzer arguments_fuzzer history_fuzzer unwind_fuzzer)
  add_executable(${target} ${target}.cpp)
  target_link_libraries(${target} PRIVATE formatting)
endforeach()

set(history_parts definitions reader segments stored_values)
list(TRANSFORM history_parts REPLACE ".+" "${csrc}/core/history/\\0.cpp")
target_sources(history_fuzzer PRIVATE ${history_parts})

set(unwind_parts base/kernel_files stacks/frame_rules stacks/libraries stacks/native_stack)
list(TRANSFORM unwind_parts REPLACE ".+" "${csrc}/core/\\0.cpp")
target_sources(unwind_fuzzer PRIVATE ${unwind_parts})
# Each frame is looked up in the text of /proc/self/maps, which is no input and slow to instrument.
set_source_files_properties(${csrc}/core/base/kernel_files.cpp ${csrc}/core/stacks/libraries.cpp
                            PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
