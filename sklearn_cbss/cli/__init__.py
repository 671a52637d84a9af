"""The ``sklearn-cbss`` command."""

import signal
import sys
from collections.abc import Sequence

from .arguments import make_parser
from .commands import demo, separate
from .recording import USER_ERRORS, one_line


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = make_parser().parse_args(argv)
    # Unwinding removes unfinished output, so a request to stop must be an exception too.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return {"demo": demo, "separate": separate}[options.command](options)
    except USER_ERRORS as error:
        print(f"error: {one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("error: interrupted; unfinished output was removed.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
