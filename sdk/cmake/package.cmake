# Installs the headers, the examples and the CMake package, as the component `sdk`. The build tree
# gets the same layout, so that find_package(plugbench) and the program take it for an install.
include(CMakePackageConfigHelpers)

set(package lib/cmake/plugbench)
foreach(file plugbench-config.cmake add_plugin.cmake enable_cuda.cmake exports.map)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${file} ${CMAKE_BINARY_DIR}/${package}/${file} COPYONLY)
endforeach()
# The SDK only grows, so any later version serves.
write_basic_package_version_file(${CMAKE_BINARY_DIR}/${package}/plugbench-config-version.cmake
  VERSION ${PLUGBENCH_VERSION} COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(DIRECTORY ${CMAKE_BINARY_DIR}/${package}/ DESTINATION ${package} COMPONENT sdk)

# plugbench_bundle(FOLDER DESTINATION COMPONENT)
#
# Installs a folder of the source tree, and links to it from the same place in the build tree.
function(plugbench_bundle folder destination component)
  cmake_path(ABSOLUTE_PATH folder)
  install(DIRECTORY ${folder}/ DESTINATION ${destination} COMPONENT ${component}
    PATTERN build EXCLUDE PATTERN runs EXCLUDE PATTERN __pycache__ EXCLUDE)
  set(link ${CMAKE_BINARY_DIR}/${destination})
  cmake_path(GET link PARENT_PATH parent)
  file(MAKE_DIRECTORY ${parent})
  file(REAL_PATH ${parent} parent)
  file(REAL_PATH ${folder} folder)
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${parent})
  file(CREATE_LINK ${folder} ${link} SYMBOLIC)
endfunction()

plugbench_bundle(include/plugbench include/plugbench sdk)
plugbench_bundle(examples share/plugbench/sdk/examples sdk)
plugbench_bundle(templates share/plugbench/sdk/templates program)
