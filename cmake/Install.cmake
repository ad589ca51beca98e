# `cmake --install`. Every installed path is relative to the prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/tensorspan")
set(libraries tensorspan tensorspan_headers)
set(modules tensorspan)
set_target_properties(tensorspan_static PROPERTIES EXPORT_NAME static)
set_target_properties(tensorspan_headers PROPERTIES EXPORT_NAME headers)
if(TARGET tensorspan_ffi)
  list(APPEND libraries tensorspan_ffi)
  list(APPEND modules tensorspan-ffi)
  set_target_properties(tensorspan_ffi PROPERTIES EXPORT_NAME ffi INSTALL_RPATH "$ORIGIN")
endif()

if(SKBUILD)
  # A wheel holds no links. Each library goes in under its soname, and a linker script stands in for
  # the plain name: a second copy could become a second core in one process.
  foreach(module IN LISTS modules)
    string(REPLACE "-" "_" library ${module})
    set_target_properties(${library} PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
    file(GENERATE OUTPUT "linker_scripts/lib${library}.so"
         CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:${library}>)\n")
  endforeach()
  install(DIRECTORY "${PROJECT_BINARY_DIR}/linker_scripts/" DESTINATION "${CMAKE_INSTALL_LIBDIR}"
          COMPONENT development)
  set_target_properties(tensorspan_static PROPERTIES EXCLUDE_FROM_ALL ON)
  set(namelink NAMELINK_SKIP)
  if(TARGET tensorspan_ffi)
    # auditwheel puts libffi in the wheel. Its licence is the first comment of its header.
    file(READ "${TENSORSPAN_LIBFFI_INCLUDE_DIR}/ffi.h" licence LIMIT 4000)
    string(FIND "${licence}" "*/" end)
    string(SUBSTRING "${licence}" 0 ${end} licence)
    file(WRITE "${PROJECT_BINARY_DIR}/LICENSE.libffi" "${licence}\n")
    install(FILES "${PROJECT_BINARY_DIR}/LICENSE.libffi" DESTINATION "${CMAKE_INSTALL_LIBDIR}"
            COMPONENT runtime)
  endif()
  set(dlpack_dir "${CMAKE_INSTALL_INCLUDEDIR}")
else()
  list(APPEND libraries tensorspan_static)
  set(namelink NAMELINK_COMPONENT development)
  # DLPack's header goes in a folder of ours, where it cannot replace the system's.
  set(dlpack_dir "${CMAKE_INSTALL_INCLUDEDIR}/tensorspan")
endif()

target_include_directories(tensorspan_headers INTERFACE
                           "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>"
                           "$<INSTALL_INTERFACE:${dlpack_dir}>")
file(GLOB headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/abi/*.h" "${PROJECT_SOURCE_DIR}/abi/*.hpp"
     "${PROJECT_SOURCE_DIR}/bindings/python/include/*.h")
install(FILES ${headers} DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}" COMPONENT development)
install(FILES "${TENSORSPAN_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h"
        DESTINATION "${dlpack_dir}/dlpack" COMPONENT development)

install(TARGETS ${libraries} EXPORT tensorspan
        LIBRARY COMPONENT runtime ${namelink}
        ARCHIVE COMPONENT development)

if(TARGET tensorspan_cli)
  file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(tensorspan_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS tensorspan_cli RUNTIME COMPONENT runtime)
endif()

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
