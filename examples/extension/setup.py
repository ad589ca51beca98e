"""The extensions need tensorspan's headers, and link nothing."""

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
        )
        for name, source in (("tinyarray", "array.c"), ("tinymatrix", "matrix.c"))
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
    py_modules=[],
)
