if(TENSORSPAN_HAS_CUDA)
  target_sources(tensorspan_objects PRIVATE devices.c driver.c events.c marks.c private_streams.c
                                            progress.c scope.c streams.c)
else()
  target_sources(tensorspan_objects PRIVATE absent.c)
endif()
