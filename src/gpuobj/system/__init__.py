"""What any program needs of its computer: files, safe writing, child processes and signals."""
