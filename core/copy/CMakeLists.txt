target_sources(tensorspan_objects PRIVATE convert.c decode.c host.c plan.c threads.c)

target_sources(tensorspan_objects PRIVATE batch.c batch_host.c batch_overlap.c into.c
                                          overlap.c route.c)
add_subdirectory(cpu)
add_subdirectory(gpu)
