foreach(fault none null_entry other_version small_component nameless_option missing_symbol
              borrowed_entry no_entry)
  add_library(specimen_${fault} SHARED specimen.c)
  target_compile_definitions(specimen_${fault} PRIVATE FAULT=FAULT_${fault})
  target_link_libraries(specimen_${fault} PRIVATE plugbench::sdk)
  set_target_properties(specimen_${fault} PROPERTIES C_VISIBILITY_PRESET default)
  list(APPEND specimens specimen_${fault})
endforeach()
target_link_libraries(specimen_borrowed_entry PRIVATE -Wl,--no-as-needed specimen_none)

# No file has the name by which `absent` is asked for.
set(previous "")
foreach(name absent lacks_library lacks_library_indirectly)
  add_library(specimen_${name} SHARED specimen.c)
  target_compile_definitions(specimen_${name} PRIVATE FAULT=FAULT_no_entry)
  target_link_libraries(specimen_${name} PRIVATE plugbench::sdk -Wl,--no-as-needed ${previous})
  list(APPEND specimens specimen_${name})
  set(previous specimen_${name})
endforeach()
set_target_properties(specimen_absent PROPERTIES NO_SONAME ON)
target_link_options(specimen_absent PRIVATE -Wl,-soname,libplugbench_absent.so)

plugbench_add_test(library library_test.cpp descriptor_test.cpp
  LIBRARIES host_plugin PLUGINS ${specimens})
target_compile_definitions(library_test PRIVATE SPECIMEN_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")

plugbench_add_test(trust trust_test.cpp
  LIBRARIES host_plugin host_components tools_load_experiment test_program
  PLUGINS fcn reference sgd synthetic test_plugins)
