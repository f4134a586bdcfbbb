"""PE images and COFF objects: reading them, and cutting them."""
