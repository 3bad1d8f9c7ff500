# Installs the package that `find_package(hybridlog CONFIG)` reads, beside the core library.

include(CMakePackageConfigHelpers)

set(package_dir hybridlog/lib/cmake/hybridlog)

configure_package_config_file(
  ${CMAKE_CURRENT_LIST_DIR}/hybridlogConfig.cmake.in
  ${PROJECT_BINARY_DIR}/package/hybridlogConfig.cmake
  INSTALL_DESTINATION ${package_dir}
  NO_SET_AND_CHECK_MACRO)

# The C ABI only grows, so any later release serves.
write_basic_package_version_file(
  ${PROJECT_BINARY_DIR}/package/hybridlogConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)

install(FILES ${PROJECT_BINARY_DIR}/package/hybridlogConfig.cmake
              ${PROJECT_BINARY_DIR}/package/hybridlogConfigVersion.cmake
        DESTINATION ${package_dir})
