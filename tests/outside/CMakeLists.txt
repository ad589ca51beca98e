# What others build on: bridges written in Python, tensorspan_python.h and tensorspan.hpp.
tensorspan_add_pytest(outside.python)
set_property(TEST outside.python APPEND PROPERTY ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV}"
             ${TENSORSPAN_NATIVE_ENV})
