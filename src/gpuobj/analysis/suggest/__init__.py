"""Which release of a package works on this GPU?"""
