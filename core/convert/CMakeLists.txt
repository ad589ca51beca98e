target_sources(tensorspan_objects PRIVATE cai.c dlpack.c empty.c obstacle.c request.c)
