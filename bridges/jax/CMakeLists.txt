tensorspan_add_python_bridge(jax jax.c)
