target_sources(tensorspan_objects PRIVATE bind.c decide.c handover.c request.c)
