file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(tensorspan_objects PRIVATE ${sources})
