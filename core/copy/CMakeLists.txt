# The planner, the public call, and copies within host memory.
target_sources(tensorspan_objects PRIVATE decode.c host.c into.c overlap.c plan.c threads.c)

# Allocation, and the routes between places.
target_sources(tensorspan_objects PRIVATE allocate.c route.c)
add_subdirectory(cpu)
add_subdirectory(gpu)
