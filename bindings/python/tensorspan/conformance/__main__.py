import sys

from .runner import make_parser, run

if __name__ == "__main__":
    sys.exit(run(make_parser().parse_args()) is None)
