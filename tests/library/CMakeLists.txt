foreach(fault none null_entry other_version small_component nameless_option missing_symbol
              borrowed_entry no_entry)
  add_library(specimen_${fault} SHARED specimen.c)
  target_compile_definitions(specimen_${fault} PRIVATE FAULT=FAULT_${fault})
  target_link_libraries(specimen_${fault} PRIVATE plugbench::sdk)
  set_target_properties(specimen_${fault} PROPERTIES C_VISIBILITY_PRESET default)
  list(APPEND specimens specimen_${fault})
endforeach()
target_link_libraries(specimen_borrowed_entry PRIVATE -Wl,--no-as-needed specimen_none)

plugbench_add_test(library library_test.cpp LIBRARIES core_library PLUGINS ${specimens})
target_compile_definitions(library_test PRIVATE SPECIMEN_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
