target_sources(tensorspan_objects PRIVATE batch.c bind.c decide.c handover.c request.c)
