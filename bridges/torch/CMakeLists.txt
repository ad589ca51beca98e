tensorspan_add_python_bridge(torch allocator.c describe.c gpu.c import.c refusals.c
                             shortcuts.c torch.c)
