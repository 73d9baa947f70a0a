find_package(Threads REQUIRED)
plugbench_add_test(formats safetensors_reader_test.cpp safetensors_writer_test.cpp unusable_test.cpp
  LIBRARIES safetensors Threads::Threads)

if(TARGET picture)
  include(${PROJECT_SOURCE_DIR}/plugins/formats/picture/libraries.cmake)
  plugbench_add_test(picture
    picture_exr_test.cpp picture_jpeg_test.cpp picture_png_test.cpp picture_test.cpp
    LIBRARIES picture JPEG::JPEG PNG::PNG OpenEXR::OpenEXRCore)
endif()
