"""Worker process of `compilation.py`: reads pickled requests from stdin, and writes pickled code to stdout."""

import os
import pickle
import sys

from fpfilters.backend.compilation import compile_request, get_file_name

if __name__ == "__main__":
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Compiler diagnostics must not corrupt the replies.
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        request = pickle.load(sys.stdin.buffer)
        pickle.dump((get_file_name(request), compile_request(request)), replies)
        replies.flush()
