target_sources(tensorspan_objects PRIVATE device.c error.c fork.c log.c module.c options.c sized.c thread.c)
