target_sources(tensorspan_objects PRIVATE order.c stream.c)
