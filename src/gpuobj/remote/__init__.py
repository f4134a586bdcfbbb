"""All that uses the network. Resolving and downloading are left to uv, pip and oras."""
