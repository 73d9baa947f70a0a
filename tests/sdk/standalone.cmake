# Builds the bundled workloads as a stranger would: against the SDK alone, as C++17.
file(REMOVE_RECURSE ${work})
file(COPY ${source}/sdk ${source}/plugins/workloads/fcn ${source}/plugins/workloads/vgg16
  DESTINATION ${work})
file(WRITE ${work}/CMakeLists.txt "
cmake_minimum_required(VERSION 3.25)
project(stranger CXX)
set(CMAKE_CXX_STANDARD 17)
add_subdirectory(sdk)
add_subdirectory(fcn)
add_subdirectory(vgg16)
")
execute_process(
  COMMAND ${CMAKE_COMMAND} -S ${work} -B ${work}/build -G ${generator}
    -DCMAKE_MAKE_PROGRAM=${make} -DCMAKE_CXX_COMPILER=${compiler}
  COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${CMAKE_COMMAND} --build ${work}/build COMMAND_ERROR_IS_FATAL ANY)
foreach(name fcn vgg16)
  execute_process(COMMAND ${nm} -D --defined-only ${work}/build/${name}/${name}.so
    OUTPUT_VARIABLE exported COMMAND_ERROR_IS_FATAL ANY)
  if(NOT exported MATCHES "^[0-9a-f]+ T plugbench_plugin\n$")
    message(FATAL_ERROR "${name}.so must export its entry alone, but exports:\n${exported}")
  endif()
endforeach()
