plugbench_add_test(sdk abi_is_c99.c half_test.cpp wrapper_test.cpp)
set_target_properties(sdk_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)

add_test(NAME "sdk: workloads build against the SDK alone and export one symbol"
  COMMAND ${CMAKE_COMMAND} -Dsource=${PROJECT_SOURCE_DIR} -Dwork=${CMAKE_CURRENT_BINARY_DIR}/standalone
    -Dgenerator=${CMAKE_GENERATOR} -Dmake=${CMAKE_MAKE_PROGRAM} -Dcompiler=${CMAKE_CXX_COMPILER}
    -Dnm=${CMAKE_NM} -P ${CMAKE_CURRENT_SOURCE_DIR}/standalone.cmake)
