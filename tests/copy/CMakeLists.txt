# Random layouts and the reference loop, which the GPU's tests use too.
add_library(copy_layouts STATIC layouts.c)
target_include_directories(copy_layouts PUBLIC .)
target_link_libraries(copy_layouts PUBLIC tensorspan::headers)
