# Tiles and the methods that fill them.
target_sources(tensorspan_objects PRIVATE bands.c cells.c channels.c gather.c listing.c rows.c
                                          runs.c shuffle.c streamed.c sweep.c transpose.c tuning.c)

# Conversion between types, on top of those methods.
target_sources(tensorspan_objects PRIVATE blocks.c conversion.c)

# Vector kernels, two files an instruction set.
target_sources(tensorspan_objects PRIVATE avx2.c convert_avx2.c convert_portable.c portable.c)

if(TENSORSPAN_SANITIZE)
  set(loop_options -O1) # instrumented, the unrolled loops take three times as long to build at -O2
else()
  set(loop_options -falign-loops=32) # a short one can run a third slower at some addresses
  set(vectorize -ftree-vectorize)
endif()
set_source_files_properties(avx2.c cells.c portable.c TARGET_DIRECTORY tensorspan_objects
                            PROPERTIES COMPILE_OPTIONS ${loop_options})

# The rules rely on NaN and on exact rounding. Traps are off while they run, so both arms of a
# condition may be computed, which a vector loop must do.
set(convert_options ${loop_options} ${vectorize} -fno-fast-math -fno-trapping-math)
set_source_files_properties(convert_avx2.c convert_portable.c TARGET_DIRECTORY tensorspan_objects
                            PROPERTIES COMPILE_OPTIONS "${convert_options}")
