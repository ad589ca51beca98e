# Tiles and the methods that fill them.
target_sources(tensorspan_objects PRIVATE bands.c cells.c channels.c gather.c listing.c rows.c
                                          runs.c shuffle.c streamed.c sweep.c transpose.c tuning.c)

# Vector kernels, one file an instruction set.
target_sources(tensorspan_objects PRIVATE avx2.c portable.c)

# A short loop that straddles two cache lines runs a third slower.
set_source_files_properties(avx2.c cells.c TARGET_DIRECTORY tensorspan_objects
                            PROPERTIES COMPILE_OPTIONS -falign-loops=64)
