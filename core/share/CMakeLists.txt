target_sources(tensorspan_objects PRIVATE cache.c channel.c credit.c descriptor.c listener.c
               message.c pack.c plan.c pool.c receive.c send.c socket.c unpack.c wire.c)

target_sources(tensorspan_objects PRIVATE pull.c pull_match.c push.c push_list.c push_round.c
               push_update.c)
