# Fails if a file of the product includes what its layer may not. Every build runs this.
#   cmake -DROOT=FOLDER -P CheckLayers.cmake
cmake_minimum_required(VERSION 3.25)

# Each may include itself and those before it.
set(layers base logstore/pool logstore/log logstore/parity logstore/index logstore/file logstore/drain rma fcoll datatype
           fbtl mpiio ompi tools/guard tools)
set(first_with_mpi rma)
set(only_with_open_mpi ompi)

set(allowed "")
foreach(layer ${layers})
  list(APPEND allowed ${layer})
  file(GLOB files RELATIVE ${ROOT} ${ROOT}/${layer}/*.?pp)
  foreach(file ${files})
    file(STRINGS ${ROOT}/${file} includes REGEX "^ *# *include")
    foreach(include ${includes})
      if(include MATCHES "[<\"](ompi|opal|orte)[^>\"]*\\.h[>\"]")
        string(COMPARE EQUAL ${layer} ${only_with_open_mpi} right)
      elseif(include MATCHES "\"(.*)/")
        list(FIND allowed ${CMAKE_MATCH_1} place)
        math(EXPR right "${place} + 1")
      elseif(include MATCHES "<mpi.h>" AND NOT first_with_mpi IN_LIST allowed)
        set(right FALSE)
      else()
        set(right TRUE)
      endif()
      if(NOT right)
        message(SEND_ERROR "${file} may not have: ${include}")
      endif()
    endforeach()
  endforeach()
endforeach()
