target_sources(tensorspan_objects PRIVATE
               cache.c channel.c credit.c descriptor.c listener.c memfd.c message.c pack.c plan.c
               pool.c receive.c registry.c segment.c send.c socket.c unpack.c wire.c)
if(TENSORSPAN_HAS_CUDA)
  target_sources(tensorspan_objects PRIVATE vmm.c)
else()
  target_sources(tensorspan_objects PRIVATE vmm_absent.c)
endif()
