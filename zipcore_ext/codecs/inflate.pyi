"""The inflater has only a C interface: see inflate.pxd."""
