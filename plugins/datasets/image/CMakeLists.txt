include(${PROJECT_SOURCE_DIR}/plugins/datasets/picture/libraries.cmake)
if(picture_missing)
  message(WARNING "Leaving out the image dataset, which needs ${picture_missing}")
  return()
endif()

plugbench_add_plugin(image scene.cpp PORTABLE image.cpp)
target_link_libraries(image PRIVATE picture)
plugbench_optimize_under_sanitizers(scene.cpp)
