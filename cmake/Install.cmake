# `cmake --install`. Every installed path is relative to the prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/tensorspan")
set(libraries tensorspan tensorspan_static tensorspan_headers)
set(modules tensorspan)
set_target_properties(tensorspan_static PROPERTIES EXPORT_NAME static)
set_target_properties(tensorspan_headers PROPERTIES EXPORT_NAME headers)
if(TARGET tensorspan_ffi)
  list(APPEND libraries tensorspan_ffi)
  list(APPEND modules tensorspan-ffi)
  set_target_properties(tensorspan_ffi PROPERTIES EXPORT_NAME ffi INSTALL_RPATH "$ORIGIN")
endif()

# DLPack's header goes in a folder of ours, where it cannot replace the system's.
target_include_directories(tensorspan_headers INTERFACE
                           "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>"
                           "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/tensorspan>")
file(GLOB headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/abi/*.h")
install(FILES ${headers} DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}" COMPONENT development)
install(FILES "${TENSORSPAN_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h"
        DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/tensorspan/dlpack" COMPONENT development)

install(TARGETS ${libraries} EXPORT tensorspan
        LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
        ARCHIVE COMPONENT development)

file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(tensorspan_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS tensorspan_cli RUNTIME COMPONENT runtime)

install(EXPORT tensorspan NAMESPACE tensorspan:: FILE tensorspan-targets.cmake
        DESTINATION "${package_dir}" COMPONENT development)
write_basic_package_version_file("${PROJECT_BINARY_DIR}/tensorspan-config-version.cmake"
                                 COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_SOURCE_DIR}/cmake/tensorspan-config.cmake"
              "${PROJECT_BINARY_DIR}/tensorspan-config-version.cmake"
        DESTINATION "${package_dir}" COMPONENT development)

file(RELATIVE_PATH pc_to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig"
     "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
foreach(module IN LISTS modules)
  configure_file("${PROJECT_SOURCE_DIR}/cmake/${module}.pc.in" "${module}.pc" @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${module}.pc"
          DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT development)
endforeach()
