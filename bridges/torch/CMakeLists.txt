tensorspan_add_python_bridge(torch allocator.c torch.c)
