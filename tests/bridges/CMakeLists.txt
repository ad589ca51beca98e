# The Python bridges, through `import tensorspan`, against the real frameworks.
tensorspan_add_pytest(bridges.frameworks --ignore test_streams.py)

# A process of its own, since some frameworks would take the fake driver for a real one.
tensorspan_add_pytest(bridges.streams test_streams.py)
set_property(TEST bridges.streams APPEND PROPERTY ENVIRONMENT "${TENSORSPAN_FAKE_CUDA_ENV}")
