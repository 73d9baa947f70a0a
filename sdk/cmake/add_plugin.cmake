# plugbench_add_plugin(NAME [SOURCES...] [PORTABLE SOURCES...])
#
# Builds NAME.so, which exports the plugin entry and nothing else. PORTABLE sources are C++ that
# nvcc compiles where the CUDA language is enabled, so that their functors also run on a GPU.
function(plugbench_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PORTABLE")
  add_library(${name} MODULE ${arg_UNPARSED_ARGUMENTS} ${arg_PORTABLE})
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(arg_PORTABLE AND "CUDA" IN_LIST languages)
    set_source_files_properties(${arg_PORTABLE} PROPERTIES LANGUAGE CUDA)
  endif()

  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    LINK_DEPENDS ${exports})
  target_link_libraries(${name} PRIVATE plugbench::sdk)
  # A loop that may set errno, as sqrt does, cannot be vectorised.
  target_compile_options(${name} PRIVATE
    $<$<COMPILE_LANGUAGE:C,CXX>:-fno-math-errno>
    $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fno-math-errno>)
  # -z defs finds a missing symbol now and not at load. New dtags let LD_LIBRARY_PATH choose another
  # build of a library, which DT_RPATH would silently overrule.
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${exports} LINKER:-z,defs LINKER:--enable-new-dtags)
  # With no build type CMake does not optimise, and the benchmark would time that.
  foreach(language C CXX CUDA)
    if(NOT CMAKE_${language}_FLAGS MATCHES "(^| )-O")
      target_compile_options(${name} PRIVATE $<$<AND:$<CONFIG:>,$<COMPILE_LANGUAGE:${language}>>:-O3>)
    endif()
  endforeach()
  # The host refuses what anyone can write to, as under umask 000. A folder like /tmp stays as it is.
  add_custom_command(TARGET ${name} POST_BUILD VERBATIM
    COMMAND find -H $<TARGET_FILE:${name}> ${CMAKE_CURRENT_BINARY_DIR} -maxdepth 0
      -perm -0002 -not -perm -1000 -exec chmod o-w {} +)
endfunction()
