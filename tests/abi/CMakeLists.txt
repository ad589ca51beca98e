# Each vX_Y folder has a release's headers, and a client and a bridge written against them. Nothing
# in such a folder is ever edited: it sees only its own headers, and runs on today's libraries.
file(GLOB releases RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS v*_*)
foreach(release IN LISTS releases)
  add_library(abi_bridge_${release} MODULE ${release}/bridge.c)
  add_executable(abi_client_${release} ${release}/client.c)
  target_include_directories(abi_client_${release} SYSTEM PRIVATE "${TENSORSPAN_DLPACK_INCLUDE_DIR}")
  target_link_libraries(abi_client_${release} PRIVATE tensorspan::ffi Threads::Threads)
  set_target_properties(abi_bridge_${release} PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  add_test(NAME abi.${release} COMMAND abi_client_${release} $<TARGET_FILE:abi_bridge_${release}>)
  set_tests_properties(abi.${release} PROPERTIES LABELS c TIMEOUT 60
                       ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV};${TENSORSPAN_SANITIZER_ENV}")
endforeach()

tensorspan_add_pytest(abi.guard guard_test.py)
