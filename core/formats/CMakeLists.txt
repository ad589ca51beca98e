target_sources(tensorspan_objects PRIVATE arrow_export.c arrow_extension.c arrow_format.c
                                          arrow_import.c cai.c dlpack.c)
