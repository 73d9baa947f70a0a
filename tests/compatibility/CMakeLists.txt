set(frozen ${CMAKE_CURRENT_SOURCE_DIR}/version_1)
set(source ${frozen}/plugin/plugin.cpp)
set(today ${PROJECT_SOURCE_DIR}/sdk/include)
set(later ${CMAKE_CURRENT_BINARY_DIR}/later_headers)
include(later_headers.cmake)
write_later_headers(${later})

# Builds VARIANT/frozen.so. Not through plugbench_add_plugin, which would bring today's headers.
add_custom_target(frozen_plugins)
function(add_frozen_plugin variant input)
  add_library(frozen_${variant} MODULE ${input})
  target_include_directories(frozen_${variant} PRIVATE ${ARGN})
  # A later compiler may warn of anything, and these sources cannot answer.
  target_compile_options(frozen_${variant} PRIVATE -w)
  target_link_options(frozen_${variant} PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/sdk/cmake/exports.map LINKER:-z,defs)
  set_target_properties(frozen_${variant} PROPERTIES
    CXX_STANDARD 17 LINKER_LANGUAGE CXX EXPORT_COMPILE_COMMANDS OFF
    PREFIX "" OUTPUT_NAME frozen LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${variant})
  add_dependencies(frozen_plugins frozen_${variant})
endfunction()

add_frozen_plugin(gcc ${source} ${frozen}/include)
set_target_properties(frozen_gcc PROPERTIES EXPORT_COMPILE_COMMANDS ON)
add_frozen_plugin(old_strings ${source} ${frozen}/include)
target_compile_definitions(frozen_old_strings PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
add_frozen_plugin(today ${source} ${today})
add_frozen_plugin(later ${source} ${later} ${today})
target_compile_definitions(frozen_later PRIVATE "LATER_VALUES=={-1,-1,-1}")

find_program(PLUGBENCH_CLANG NAMES clang-22 clang)
if(PLUGBENCH_CLANG AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-sysroot
    OUTPUT_VARIABLE sysroot OUTPUT_STRIP_TRAILING_WHITESPACE)
  cmake_path(GET libgcc PARENT_PATH gcc_folder)
  file(GLOB_RECURSE headers ${frozen}/*.h ${frozen}/*.hpp)
  add_custom_command(OUTPUT by_clang.o DEPENDS ${source} ${headers} VERBATIM
    COMMAND ${PLUGBENCH_CLANG} --gcc-install-dir=${gcc_folder} --sysroot=${sysroot}/
      -std=c++17 -O1 -w -fPIC -fvisibility=hidden -I${frozen}/include -c ${source} -o by_clang.o)
  add_frozen_plugin(clang ${CMAKE_CURRENT_BINARY_DIR}/by_clang.o)
elseif(NOT PLUGBENCH_SANITIZE)
  message(WARNING "Leaving out the plugin that Clang builds, which needs both Clang and GCC")
endif()

# The parts of the host that check a plugin's structs, as a later release would compile them.
find_package(Boost CONFIG REQUIRED)
add_library(later_host STATIC
  ${PROJECT_SOURCE_DIR}/core/base/system/libraries/exposure.cpp
  ${PROJECT_SOURCE_DIR}/core/host/plugin/library.cpp
  ${PROJECT_SOURCE_DIR}/core/host/data_loader/dataset.cpp
  ${PROJECT_SOURCE_DIR}/core/host/plugin/descriptor.cpp)
target_include_directories(later_host PUBLIC ${later} ${PROJECT_SOURCE_DIR})
target_compile_definitions(later_host PUBLIC LATER_VALUES= PRIVATE BOOST_DLL_USE_STD_FS)
target_link_libraries(later_host PUBLIC plugbench::sdk PRIVATE Boost::headers ${CMAKE_DL_LIBS})
set_target_properties(later_host PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
plugbench_add_test(later_host later_host_test.cpp LIBRARIES later_host PLUGINS frozen_gcc)
target_include_directories(later_host_test BEFORE PRIVATE ${later})

plugbench_add_python_tests(compatibility)
get_directory_property(python_tests TESTS)
if(python_tests)
  set_property(TEST ${python_tests} APPEND PROPERTY ENVIRONMENT CC=${CMAKE_C_COMPILER})
endif()
