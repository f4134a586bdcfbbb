"""Will it run on my GPU?"""
