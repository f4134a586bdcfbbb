"""ELF hosts: reading them, and cutting them."""
