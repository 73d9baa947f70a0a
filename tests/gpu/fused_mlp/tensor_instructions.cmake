# Fails unless each fused kernel in PLUGIN holds tensor-core instructions, in each target's machine
# code. bf16 has none before sm_80.
find_program(cuobjdump cuobjdump HINTS ${TOOLKIT_BIN})
find_program(nvdisasm nvdisasm HINTS ${TOOLKIT_BIN})
if(NOT cuobjdump OR NOT nvdisasm)
  message("SKIPPED: reading machine code needs cuobjdump and nvdisasm")
  return()
endif()

cmake_path(GET nvdisasm PARENT_PATH folder)
set(ENV{PATH} "${folder}:$ENV{PATH}")
execute_process(COMMAND ${cuobjdump} -sass ${PLUGIN}
  COMMAND grep -oE "code for sm_[0-9]+|Function : [A-Za-z0-9_]+|HMMA"
  OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "code for sm_[0-9]+|Function : [^\n]*run_tiles[^\n]*(\nHMMA)*" parts "${text}")

set(kernels 0)
foreach(part IN LISTS parts)
  if(part MATCHES "^code for sm_([0-9]+)")
    set(target ${CMAKE_MATCH_1})
    continue()
  endif()
  string(REGEX MATCH "Float16|Bfloat16" type "${part}")
  string(REGEX MATCHALL "HMMA" instructions "${part}")
  list(LENGTH instructions count)
  message("sm_${target}, ${type}: ${count} HMMA")
  if(count EQUAL 0 AND (target GREATER_EQUAL 80 OR type STREQUAL "Float16"))
    message(FATAL_ERROR "that kernel does not use the tensor cores")
  endif()
  math(EXPR kernels "${kernels} + 1")
endforeach()
if(kernels EQUAL 0)
  message(FATAL_ERROR "${PLUGIN} holds no machine code for the fused kernel")
endif()
