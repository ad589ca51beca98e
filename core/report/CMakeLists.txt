target_sources(tensorspan_objects PRIVATE report.c)
