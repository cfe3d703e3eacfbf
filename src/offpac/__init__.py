"""Off-policy actor-critic learning on finite MDPs, with exact ground truth.

`__init__.pyi` lists the public names. Each is imported on first use, so that `offpac --help`
starts at once.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("parts")  # so that `from offpac import *` rebinds no variable of that name
