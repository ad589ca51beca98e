# Builds and installs the libraries, headers and bridges for another language's package manager:
#
#   cmake -DPREFIX=FOLDER [-DBUILD=FOLDER] [-DOPTIONS=-DNAME=VALUE;...] -P cmake/Vendor.cmake
#
# PREFIX gets lib/, lib/tensorspan/ and include/, and can be moved. Its file missing.txt has a line
# for each thing that was left out for want of a header, for the caller to show. BUILD is kept if it
# is given. Nothing is written to the source folder.
cmake_minimum_required(VERSION 3.22)

if(NOT PREFIX)
  message(FATAL_ERROR "Name the folder to install in: cmake -DPREFIX=FOLDER -P Vendor.cmake")
endif()
get_filename_component(source "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
get_filename_component(PREFIX "${PREFIX}" ABSOLUTE)
set(build "${BUILD}")
if(NOT BUILD)
  set(build "${PREFIX}/.build")
endif()

# A folder that has been configured keeps its generator.
find_program(ninja NAMES ninja ninja-build)
if(ninja AND NOT DEFINED ENV{CMAKE_GENERATOR} AND NOT EXISTS "${build}/CMakeCache.txt")
  set(ENV{CMAKE_GENERATOR} Ninja)
endif()
if(NOT DEFINED ENV{CMAKE_BUILD_PARALLEL_LEVEL})
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  set(ENV{CMAKE_BUILD_PARALLEL_LEVEL} ${cores})
endif()
unset(ENV{DESTDIR}) # the caller's packager stages PREFIX itself

execute_process(COMMAND "${CMAKE_COMMAND}" -S "${source}" -B "${build}" -DTENSORSPAN_VENDORED=ON
                        -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_LIBDIR=lib ${OPTIONS}
                COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${CMAKE_COMMAND}" --build "${build}" COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${CMAKE_COMMAND}" --install "${build}" --prefix "${PREFIX}"
                COMMAND_ERROR_IS_FATAL ANY)
file(COPY "${build}/missing.txt" DESTINATION "${PREFIX}")
if(NOT BUILD)
  file(REMOVE_RECURSE "${build}")
endif()
