# Settings and helpers that every folder's targets share.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

# The build tree has the layout of an installation, so bridges are found beside the core in both.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes -fno-plt)
if(TENSORSPAN_WERROR)
  add_compile_options(-Werror)
endif()
if(TENSORSPAN_SANITIZE)
  add_compile_options(-fsanitize=${TENSORSPAN_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TENSORSPAN_SANITIZE})
endif()

# The public headers and DLPack's.
add_library(tensorspan_headers INTERFACE)
add_library(tensorspan::headers ALIAS tensorspan_headers)
target_include_directories(tensorspan_headers INTERFACE
                           "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/abi>")
target_include_directories(tensorspan_headers SYSTEM INTERFACE
                           "$<BUILD_INTERFACE:${TENSORSPAN_DLPACK_INCLUDE_DIR}>")

# For what every call passes through, which gets a tenth faster. Never for a library that is
# installed as an archive, since only the same GCC could link that. Clang would need another linker.
function(tensorspan_optimize_at_link target)
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_AR AND NOT TENSORSPAN_SANITIZE)
    set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  endif()
endfunction()

# Adds every subfolder of `parent` that has a CMakeLists.txt.
function(tensorspan_add_folders parent)
  file(GLOB lists CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/${parent}/*/CMakeLists.txt")
  foreach(list IN LISTS lists)
    get_filename_component(folder "${list}" DIRECTORY)
    add_subdirectory("${folder}")
  endforeach()
endfunction()

# Builds and installs the plugin tspan_bridge_<name>.so, as the target tspan_bridge_<name>.
function(tensorspan_add_bridge name)
  set(target tspan_bridge_${name})
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE tensorspan::headers)
  set_target_properties(${target} PROPERTIES PREFIX ""
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/tensorspan")
  if(TENSORSPAN_INSTALL)
    install(TARGETS ${target} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/tensorspan"
            COMPONENT runtime)
  endif()
endfunction()

# Exports from a shared library just what abi/<target>.map lists, under its version names.
function(tensorspan_version_symbols target)
  set(script "${PROJECT_SOURCE_DIR}/abi/${target}.map")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${script}")
endfunction()
