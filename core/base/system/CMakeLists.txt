find_package(OpenSSL REQUIRED COMPONENTS Crypto)

plugbench_add_part(USES base/numeric base/text LIBRARIES OpenSSL::Crypto ${CMAKE_DL_LIBS}
  APART files/io.cpp machine/free_memory.cpp)
