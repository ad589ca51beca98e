if(NOT TENSORSPAN_HAS_CUDA)
  target_sources(tensorspan_objects PRIVATE absent.c)
  return()
endif()

target_sources(tensorspan_objects PRIVATE early.c)
