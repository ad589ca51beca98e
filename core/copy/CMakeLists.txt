target_sources(tensorspan_objects PRIVATE convert.c decode.c host.c plan.c threads.c)

target_sources(tensorspan_objects PRIVATE into.c overlap.c route.c)
add_subdirectory(cpu)
add_subdirectory(gpu)
