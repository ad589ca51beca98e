"""Runs tensorspan.conformance with every framework, and checks or writes docs/support.md."""

import os
import sys

import support
from tensorspan.conformance.runner import make_parser, run

parser = make_parser()
parser.add_argument("--page", choices=("check", "write"), help="what to do with docs/support.md")
options = parser.parse_args()
results = run(options, is_strict=bool(options.page) or os.environ.get("CI") == "true")
if results is None:
    sys.exit(1)
sys.exit(support.update(results, write=options.page == "write") if options.page else 0)
