"""Will my environment work on this GPU, and what do I replace?"""
