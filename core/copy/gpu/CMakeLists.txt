if(NOT TENSORSPAN_HAS_CUDA)
  target_sources(tensorspan_objects PRIVATE absent.c)
  return()
endif()

target_sources(tensorspan_objects PRIVATE host_link.c items.c legs.c local.c modules.c nests.c
                                          packer.c peer_link.c routes.c staging.c tiles.c
                                          transfer.c)

include("${PROJECT_SOURCE_DIR}/cmake/Kernels.cmake")
tensorspan_embed_kernels(tensorspan_objects)
