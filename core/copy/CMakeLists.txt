target_sources(tensorspan_objects PRIVATE allocate.c route.c)
add_subdirectory(gpu)
