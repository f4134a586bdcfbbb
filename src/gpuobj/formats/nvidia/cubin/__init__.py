"""The cubin: an ELF file of machine code for one NVIDIA target."""
