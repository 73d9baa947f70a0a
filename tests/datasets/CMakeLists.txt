plugbench_add_test(datasets open_dataset.cpp synthetic_test.cpp tensors_test.cpp tokens_test.cpp
  unusable_test.cpp LIBRARIES ${CMAKE_DL_LIBS} base_formats PLUGINS synthetic tensors tokens)

if(TARGET mnist)
  find_package(ZLIB REQUIRED)
  target_sources(datasets_test PRIVATE mnist_test.cpp)
  target_link_libraries(datasets_test PRIVATE ZLIB::ZLIB)
  add_dependencies(datasets_test mnist)
endif()

if(TARGET image)
  target_sources(datasets_test PRIVATE image_test.cpp)
  add_dependencies(datasets_test image)
  if(PLUGBENCH_HAS_CUDA)
    set(image ${PROJECT_SOURCE_DIR}/plugins/datasets/image)
    plugbench_add_test(emulated_image image_emulated_test.cpp ${image}/image.cpp ${image}/scene.cpp
      LIBRARIES cuda_kernel_harness picture)
  endif()
endif()

if(TARGET image_folder)
  include(${PROJECT_SOURCE_DIR}/plugins/datasets/picture/libraries.cmake)
  target_sources(datasets_test PRIVATE image_folder_test.cpp)
  target_link_libraries(datasets_test PRIVATE JPEG::JPEG PNG::PNG)
  add_dependencies(datasets_test image_folder)
endif()

if(TARGET picture)
  include(${PROJECT_SOURCE_DIR}/plugins/datasets/picture/libraries.cmake)
  file(GLOB sources CONFIGURE_DEPENDS picture/*_test.cpp)
  plugbench_add_test(picture ${sources} LIBRARIES picture JPEG::JPEG PNG::PNG OpenEXR::OpenEXRCore)
endif()
