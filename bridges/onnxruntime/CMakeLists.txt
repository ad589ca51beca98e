tensorspan_add_bridge(onnxruntime bridge.c handle.c model.c run.c runtime.c value.c)
target_link_libraries(tspan_bridge_onnxruntime PRIVATE tensorspan_bridge_support)
