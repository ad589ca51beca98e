target_sources(tensorspan_objects PRIVATE export.c extension.c format.c import.c)
