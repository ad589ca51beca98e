add_executable(example_convert convert.c)
target_link_libraries(example_convert PRIVATE tensorspan::tensorspan)

add_test(NAME example.convert COMMAND example_convert)
add_test(NAME example.convert_on_fake_driver COMMAND example_convert)
set_tests_properties(example.convert example.convert_on_fake_driver PROPERTIES TIMEOUT 60)
set_tests_properties(example.convert_on_fake_driver PROPERTIES
                     ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV}"
                     PASS_REGULAR_EXPRESSION "CAI v2.*unchanged")
