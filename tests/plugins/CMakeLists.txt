# Each plugin gets a folder of its own, far from the bundled ones, so that a test loads only what
# it asks for.
add_custom_target(test_plugins)
function(place_test_plugin target name)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_dependencies(test_plugins ${target})
endfunction()

foreach(name IN ITEMS costly faulty pretend sleepy)
  plugbench_add_plugin(test_plugin_${name} ${name}.cpp)
  place_test_plugin(test_plugin_${name} ${name})
endforeach()

# Not through plugbench_add_plugin, whose link would catch some of these faults.
foreach(fault IN ITEMS
    aborts_on_load exits_on_load hangs_on_load missing_symbol no_entry other_abi prints_on_load)
  add_library(test_plugin_${fault} MODULE unloadable.c)
  target_link_libraries(test_plugin_${fault} PRIVATE plugbench::sdk)
  target_compile_definitions(test_plugin_${fault} PRIVATE FAULT_${fault})
  place_test_plugin(test_plugin_${fault} ${fault})
endforeach()
