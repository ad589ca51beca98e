target_sources(tensorspan_objects PRIVATE device.c dtype.c layout.c release.c tensor.c typestr.c)
