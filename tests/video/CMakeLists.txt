if(TARGET cpu)
  plugbench_add_test(c3d c3d_test.cpp LIBRARIES test_backends PLUGINS c3d cpu)
  if(TARGET emulated_plugins)
    add_dependencies(c3d_test emulated_plugins)
    target_link_libraries(c3d_test PRIVATE cuda_emulator)
    target_compile_definitions(c3d_test PRIVATE PLUGBENCH_HAS_EMULATOR)
  endif()
endif()

if(NOT TARGET video)
  return()
endif()

add_library(test_film STATIC film.cpp)
target_link_libraries(test_film PUBLIC video_clips)

plugbench_add_test(video clips_test.cpp frames_test.cpp LIBRARIES test_film)
if(TARGET cpu)
  plugbench_add_test(video_program program_test.cpp
    LIBRARIES test_film test_program PLUGINS adam c3d cpu fcn sgd synthetic video)
endif()
