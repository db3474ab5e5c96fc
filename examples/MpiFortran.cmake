# Enables Fortran in the including folder and sets MPI_Fortran_FOUND, if there is a compiler.
include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
  find_package(MPI COMPONENTS Fortran)
endif()
