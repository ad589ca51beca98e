tensorspan_add_bridge(libtorch bridge.c shim.c unwrap.c)
target_link_libraries(tspan_bridge_libtorch PRIVATE tensorspan_bridge_support)
