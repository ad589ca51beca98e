# The linker sends the static core's calls of these functions through inject.c.
set(allocators malloc calloc realloc aligned_alloc posix_memalign free)
set(system_calls accept4 access bind chmod connect eventfd fchmod fcntl flock fstat fstatfs ftruncate
                 getpeername getrandom getrlimit getsockopt ioctl kill listen lstat madvise memfd_create
                 open poll ppoll pread pwrite recvmsg scandir sched_getaffinity sched_setaffinity
                 sendmsg setsockopt shutdown socket socketpair stat syscall sysinfo unlink)
set(wrapped ${allocators} ${system_calls} mmap munmap dlopen pthread_create)

get_target_property(ffi_sources tensorspan_ffi SOURCES)
list(TRANSFORM ffi_sources PREPEND "${PROJECT_SOURCE_DIR}/bindings/ffi/")
file(GLOB sources CONFIGURE_DEPENDS *.c)
tensorspan_add_suite(faults.sweep ${sources} ${ffi_sources})
target_link_libraries(test_faults_sweep PRIVATE PkgConfig::LIBFFI)
add_dependencies(test_faults_sweep plugin_good call_samples)
set_source_files_properties(calls_test.c PROPERTIES
                            COMPILE_DEFINITIONS SAMPLES="${PROJECT_BINARY_DIR}/lib/samples/")

list(TRANSFORM system_calls REPLACE ".+" "WRAP(\\0)")
list(JOIN system_calls " " system_calls)
set_source_files_properties(inject.c PROPERTIES COMPILE_DEFINITIONS "SYSTEM_CALLS=${system_calls}")
set_source_files_properties(bridges_test.c PROPERTIES
                            COMPILE_DEFINITIONS PLUGIN_DIR="${PROJECT_BINARY_DIR}/tests/core/plugins")
list(TRANSFORM wrapped PREPEND "LINKER:--wrap=")
target_link_options(test_faults_sweep PRIVATE ${wrapped})

tensorspan_add_pytest(faults.reach reach_test.py)
