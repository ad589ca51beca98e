target_sources(tensorspan_objects PRIVATE collect.c dtype.c group.c guard.c layout.c parked.c
                                          release.c tensor.c typestr.c)
