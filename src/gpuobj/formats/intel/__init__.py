"""Intel's GPU code: zebins, ocloc's archives, and the images of SYCL programs."""
