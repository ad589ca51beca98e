target_sources(tensorspan_objects PRIVATE allocator.c core_table.c declarations.c export.c import.c
                                          load.c registry.c search.c streams.c suggest.c)
