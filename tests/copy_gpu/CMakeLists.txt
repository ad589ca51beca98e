tensorspan_add_suite(copy_gpu.suites grid.c batch_test.c errors_test.c kernels_test.c memory_test.c
                     routes_test.c staging_test.c)
target_link_libraries(test_copy_gpu_suites PRIVATE copy_layouts)

# It links no driver, so that tests/gpu can run it on a real one.
add_executable(copy_gpu_random random_routes.c)
target_include_directories(copy_gpu_random SYSTEM PRIVATE "${TENSORSPAN_CUDA_INCLUDE_DIR}")
target_link_libraries(copy_gpu_random PRIVATE tensorspan::tensorspan copy_layouts ${CMAKE_DL_LIBS})
add_dependencies(copy_gpu_random fake_cuda)
add_test(NAME copy_gpu.random_small COMMAND copy_gpu_random 0 6000 2000)
add_test(NAME copy_gpu.random_large COMMAND copy_gpu_random 100000 900 100000)
set_tests_properties(copy_gpu.random_small copy_gpu.random_large PROPERTIES LABELS c TIMEOUT 300
                     ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV};${TENSORSPAN_SANITIZER_ENV}")
