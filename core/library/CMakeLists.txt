find_package(Boost CONFIG REQUIRED)

add_library(core_library STATIC exposure.cpp library.cpp)
target_include_directories(core_library PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(core_library PRIVATE BOOST_DLL_USE_STD_FS)
target_link_libraries(core_library PUBLIC plugbench::sdk PRIVATE Boost::headers ${CMAKE_DL_LIBS})
