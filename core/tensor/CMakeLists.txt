target_sources(tensorspan_objects PRIVATE collect.c dtype.c group.c guard.c layout.c lod.c
                                          parked.c pending.c release.c tensor.c ties.c typestr.c
                                          view.c)
