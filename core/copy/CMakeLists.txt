target_sources(tensorspan_objects PRIVATE decode.c host.c into.c overlap.c plan.c route.c threads.c)
add_subdirectory(cpu)
add_subdirectory(gpu)
