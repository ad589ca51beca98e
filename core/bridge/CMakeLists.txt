target_sources(tensorspan_objects PRIVATE core_table.c handover.c load.c registry.c search.c)
