"""One function for each command. The heavy ones hand their batches to an `engine`, or with none run in this process."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that a command loads only what it runs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
