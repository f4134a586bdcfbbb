"""Who owns a file: the records of pip, conda and dpkg, and the names of packages."""
