# What bridges share that has nothing to do with CPython. Each plugin links its own copy.
add_library(tensorspan_bridge_support STATIC failure.c library.c signals.c)
target_include_directories(tensorspan_bridge_support PUBLIC ..)
target_link_libraries(tensorspan_bridge_support PUBLIC tensorspan::headers Threads::Threads
                                                       ${CMAKE_DL_LIBS})
