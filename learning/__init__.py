"""Arrays and votes in, labels out: models, selection, consensus and certification."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that a command loads only what it runs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
