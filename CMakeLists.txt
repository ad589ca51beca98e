cmake_minimum_required(VERSION 3.22)

file(STRINGS abi/tensorspan.h version_lines REGEX "^#define TSPAN_VERSION_")
string(REGEX MATCHALL "[0-9]+" version_parts "${version_lines}")
list(JOIN version_parts "." version)
project(tensorspan VERSION ${version} LANGUAGES C
        DESCRIPTION "Hand a tensor to any framework, language or process")

option(TENSORSPAN_TESTS "Build the tests, examples and benchmarks" OFF)
option(TENSORSPAN_WERROR "Treat compiler warnings as errors" ${TENSORSPAN_TESTS})
option(TENSORSPAN_CUDA "Support CUDA where its headers are found" ON)
set(TENSORSPAN_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")
set(TENSORSPAN_DEPS "" CACHE PATH "The folder of packages that tools/dev has set up")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

if(TENSORSPAN_TESTS)
  enable_testing()
endif()

add_subdirectory(core)
add_subdirectory(common/support)
add_subdirectory(common/cpython)
tensorspan_add_folders(bridges)
tensorspan_add_folders(bindings)

# A wheel has its own layout, which bindings/python installs.
if(NOT SKBUILD)
  add_subdirectory(tools/cli)
  include(cmake/Install.cmake)
endif()

if(TENSORSPAN_TESTS)
  include(cmake/Testing.cmake)
  tensorspan_add_folders(tests)
  tensorspan_add_folders(examples)
endif()
