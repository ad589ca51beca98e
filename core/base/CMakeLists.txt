target_sources(tensorspan_objects PRIVATE error.c fork.c log.c options.c sized.c)
