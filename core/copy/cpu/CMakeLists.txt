# Tiles and the methods that fill them.
target_sources(tensorspan_objects PRIVATE bands.c cells.c channels.c gather.c listing.c rows.c
                                          runs.c shuffle.c streamed.c sweep.c transpose.c tuning.c)

# Vector kernels, one file an instruction set.
target_sources(tensorspan_objects PRIVATE avx2.c portable.c)

if(TENSORSPAN_SANITIZE)
  set(loop_options -O1) # instrumented, the unrolled loops take three times as long to build at -O2
else()
  set(loop_options -falign-loops=32) # a short one can run a third slower at some addresses
endif()
set_source_files_properties(avx2.c cells.c portable.c TARGET_DIRECTORY tensorspan_objects
                            PROPERTIES COMPILE_OPTIONS ${loop_options})
