# Gives tensorspan::tensorspan, tensorspan::static, tensorspan::headers (all that a bridge needs)
# and, if it was built, tensorspan::ffi.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/tensorspan-targets.cmake")
