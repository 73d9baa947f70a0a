# The flags of a build with AddressSanitizer and UndefinedBehaviorSanitizer, by GCC or Clang.

set(PLUGBENCH_SANITIZERS
  -fsanitize=address,undefined,float-cast-overflow,vptr -fno-sanitize-recover=all)
# Line tables are all that a report needs, and compile much faster than full debug information.
set(PLUGBENCH_SANITIZER_FLAGS ${PLUGBENCH_SANITIZERS} -fno-omit-frame-pointer -g1
  -D_GLIBCXX_ASSERTIONS)
# With the flags of the tests on everything, the plugins can use the tests' precompiled header.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:${PLUGBENCH_SANITIZER_FLAGS};-fPIC;-pthread;-fno-math-errno>")
add_link_options(${PLUGBENCH_SANITIZERS} -pthread)
# Each check has a record with pointers, all of which the loader would relocate at every start.
add_link_options($<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-no-pie>)

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Plugins are linked with no undefined symbols, so the runtime must be a shared library.
  add_link_options(-shared-libsan)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir
    OUTPUT_VARIABLE runtime_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND CMAKE_BUILD_RPATH ${runtime_folder})
  # The code of a precompiled header includes functions that are never called and cannot be linked.
  add_link_options(LINKER:--gc-sections)
  # A section for each global would slow the linker.
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-fno-sanitize-address-globals-dead-stripping>)
endif()

# Clang cannot generate calls to libgomp, whose threads oneDNN uses. PLUGBENCH_OPENMP_COMPILER names
# a GCC for the sources that start threads. Both compilers call the same sanitizer runtime.
if(PLUGBENCH_OPENMP_COMPILER)
  execute_process(COMMAND ${PLUGBENCH_OPENMP_COMPILER} -print-file-name=libgomp.so
    OUTPUT_VARIABLE libgomp OUTPUT_STRIP_TRAILING_WHITESPACE)
  # What FindOpenMP would otherwise look for.
  foreach(language IN ITEMS C CXX)
    set(OpenMP_${language}_FLAGS -fopenmp-simd CACHE STRING "")
    set(OpenMP_${language}_LIB_NAMES gomp CACHE STRING "")
  endforeach()
  set(OpenMP_gomp_LIBRARY ${libgomp} CACHE FILEPATH "")
endif()

# Has PLUGBENCH_OPENMP_COMPILER compile one of a target's sources.
function(plugbench_compile_for_libgomp target source)
  set_source_files_properties(${source} PROPERTIES HEADER_FILE_ONLY ON)
  cmake_path(GET source STEM stem)
  add_custom_command(OUTPUT ${stem}.o DEPENDS ${source} DEPFILE ${stem}.d VERBATIM
    COMMAND ${PLUGBENCH_OPENMP_COMPILER} ${PLUGBENCH_SANITIZER_FLAGS} -fopenmp
      -std=c++${CMAKE_CXX_STANDARD} -fPIC -fvisibility=hidden
      -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/sdk/include
      -MD -MF ${stem}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${stem}.o)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${stem}.o)
endfunction()
