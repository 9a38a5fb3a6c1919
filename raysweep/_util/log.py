"""Where the library says what it is doing. The commands print this logger's messages."""

import logging

log = logging.getLogger("raysweep")
