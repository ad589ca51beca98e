if(NOT TENSORSPAN_HAS_CUDA)
  target_sources(tensorspan_objects PRIVATE absent.c)
  return()
endif()

target_sources(tensorspan_objects PRIVATE device.c host_link.c local.c modules.c nests.c peer_link.c
                                          pinned.c routes.c slab.c staging.c tiles.c wire.c)

include("${PROJECT_SOURCE_DIR}/cmake/Kernels.cmake")
tensorspan_embed_kernels(tensorspan_objects)
