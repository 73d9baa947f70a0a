# Writes the ABI's headers as a later release might have them: each struct that starts with `size`
# has a further field, whose initializer is the macro LATER_VALUES.
function(write_later_headers folder)
  file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/sdk/include/plugbench/abi/*.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  foreach(header IN LISTS headers)
    file(READ ${header} text)
    string(REGEX REPLACE
      "} (Pb[A-Za-z]+);\n(#define PB_[A-Z_]+_SIZE) PB_SIZE_THROUGH\\([A-Za-z]+, [a-z0-9_]+\\)"
      "  int64_t later[3] LATER_VALUES;\n} \\1;\n\\2 PB_SIZE_THROUGH(\\1, later)" text "${text}")
    cmake_path(GET header FILENAME name)
    file(CONFIGURE OUTPUT ${folder}/plugbench/abi/${name} CONTENT "@text@" @ONLY)
  endforeach()
endfunction()
