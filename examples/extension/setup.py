"""The extensions need tensorspan's headers, and do not link its library."""

import tensorspan
from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            name,
            [source],
            include_dirs=[tensorspan.get_include()],
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            py_limited_api=True,
            # auditwheel fails on a module so small that it needs nothing of the C library.
            extra_link_args=["-Wl,--no-as-needed", "-lc"],
        )
        for name, source in (("tinyarray", "array.c"), ("tinymatrix", "matrix.c"))
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
    py_modules=[],
)
