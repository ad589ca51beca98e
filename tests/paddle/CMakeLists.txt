# Paddle's GPU logic, with the CPU build relabelled on the fake driver.
tensorspan_add_pytest(paddle.fake_gpu)
set_property(TEST paddle.fake_gpu APPEND PROPERTY ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV}")
