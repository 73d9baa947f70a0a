plugbench_add_test(views terminal_test.cpp views_test.cpp
  LIBRARIES test_program tools_views PLUGINS fcn reference sgd synthetic)

# The quick start is too slow under the sanitizers, and needs all of these.
if(NOT PLUGBENCH_SANITIZE AND TARGET cpu AND TARGET fused_mlp AND TARGET image)
  add_dependencies(views_test adam cpu fused_mlp image vgg16)
  plugbench_add_python_tests(browser)
  # Started last, as its place in the tree would have it, it would leave the other cores idle.
  set(longest "browser: the report of the quick start renders offline")
  if(TEST ${longest})
    set_tests_properties(${longest} PROPERTIES COST 50)
  endif()
endif()
